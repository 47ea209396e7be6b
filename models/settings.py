"""Each method's settings. This file loads no torch, so that a run can be planned without it.

A setting with `search` values is chosen on the validation classes unless the user sets it.
"""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal


def setting(default: Any, reason: str, **limits: Any) -> Any:
    return dataclasses.field(default=default, metadata={"description": reason, **limits})


def searched(values: tuple[float, ...], reason: str) -> Any:
    """The first value serves where there are no validation classes."""
    return setting(values[0], reason, gt=0, search=values)


@dataclass(frozen=True)
class NoSettings:
    pass


@dataclass(frozen=True)
class Training:
    steps: int = setting(2000, "Most training steps; validation usually stops sooner.", ge=0)
    learning_rate: float = setting(1e-4, "Of Adam, as in the CMN paper.", gt=0)
    train_way: int = setting(5, "Classes in a training episode.", ge=2, le=1000)
    train_shot: int = setting(3, "Supports a class: the middle of the 1 to 5 evaluated.", ge=1, le=100)
    train_queries: int = setting(5, "Queries in a training episode.", ge=1, le=1000)
    batch_episodes: int = setting(16, "Episodes a step.", ge=1, le=1024)
    validate_every: int = setting(20, "Steps between validations; these models overfit fast.", ge=1)
    patience: int = setting(5, "Validations without a new best before stopping.", ge=1)
    validation_episodes: int = setting(2000, "At each of 1 and 5 shots.", ge=1, le=100_000)


@dataclass(frozen=True)
class MemorySettings(Training):
    slots: int = setting(512, "Memory size.", ge=1, le=65_536)
    margin: float = setting(0.5, "Of the ranking loss.", ge=0)
    negatives: Literal["episode", "memory"] = setting(
        "episode", "Where the ranking loss finds its wrong slot."
    )
    age_noise: float = setting(8.0, "Upper bound of the random term in choosing the oldest slot.", ge=0)


@dataclass(frozen=True)
class CmnSettings(MemorySettings):
    descriptors: int = setting(5, "Multi-saliency descriptors, and so constituent keys a slot.", ge=1, le=64)


@dataclass(frozen=True)
class LstmEmbeddingSettings(MemorySettings):
    hidden: int = setting(256, "LSTM width.", ge=1, le=8192)


@dataclass(frozen=True)
class MatchingNetSettings(Training):
    hidden: int = setting(128, "Width of the context LSTMs.", ge=1, le=8192)
    reads: int = setting(3, "Attention steps of the query's LSTM.", ge=1, le=100)
    sharpness: float = searched((20, 5, 10, 40, 80), "Starting scale of cosines before the softmax.")


@dataclass(frozen=True)
class MamlSettings(Training):
    learning_rate: float = setting(1e-3, "Of Adam, as in the MAML paper.", gt=0)
    hidden: int = setting(64, "Width of the hidden layer.", ge=1, le=8192)
    inner_steps: int = setting(5, "Gradient steps on an episode's supports in training.", ge=1, le=100)
    test_inner_steps: int = setting(10, "The same in evaluation.", ge=1, le=1000)
    inner_rate: float = searched((3, 0.3, 1, 10, 30), "Size of those steps.")


@dataclass(frozen=True)
class LogisticSettings:
    c: float = searched((10, 0.1, 1, 100), "Inverse strength of the L2 penalty.")
    iterations: int = setting(100, "Accelerated gradient steps.", ge=1, le=100_000)


@dataclass(frozen=True)
class EpisodeLstmSettings:
    hidden: int = setting(32, "LSTM width.", ge=1, le=8192)
    iterations: int = setting(20, "Adam steps on each episode's supports.", ge=1, le=100_000)
    rate: float = searched((0.003, 0.001, 0.01), "Size of those steps.")
    max_episodes: int = setting(500, "Scored on only this many of the shared episodes: it is slow.", ge=2)
    validation_episodes: int = setting(100, "At each of 1 and 5 shots.", ge=1, le=100_000)


@dataclass(frozen=True)
class OtamSettings:
    smoothing: float = searched((0.1, 0.01, 0.03, 0.3), "Of the soft minimum over alignments.")


@dataclass(frozen=True)
class TrxSettings(Training):
    batch_episodes: int = setting(2, "Episodes a step.", ge=1, le=1024)
    validation_episodes: int = setting(300, "At each of 1 and 5 shots.", ge=1, le=100_000)
    width: int = setting(512, "Of keys and values.", ge=1, le=8192)
    sharpness: float = searched((1, 0.25, 0.5), "Scale of the attention logits; 1 is the TRX paper's.")
    max_episodes: int = setting(2000, "Scored on only this many of the shared episodes: it is slow.", ge=2)


@dataclass(frozen=True)
class BestSettings:
    focus: float = setting(6.0, "How strongly a video's typical frames outweigh its odd ones.", ge=0, le=50)
    appearance: float = setting(0.4, "Share of the similarity that compares mean frames.", ge=0)
    matching: float = setting(0.4, "Share that matches frame to frame.", ge=0)
    change: float = setting(0.2, "Share that compares how features vary over time.", ge=0)
    ridge: float = setting(0.3, "Penalty of the regression, relative to the supports' spread.", gt=0)
    nearest: float = setting(6.0, "Weight of the nearest support's vote.", ge=0)


@dataclass(frozen=True)
class SvmSettings:
    c: float = setting(0.1, "Inverse strength of the L2 penalty, as in the paper.", gt=0)
    length: float = searched(
        (10, 3, 30), "Of each feature vector, which the paper leaves open and C depends on."
    )


@dataclass(frozen=True)
class SupportTraining:
    steps: int = setting(80, "Most training steps on a support set; validation picks how many.", ge=0)
    validate_every: int = setting(10, "Steps between validations.", ge=1)
    learning_rate: float = setting(1e-4, "Of Adam, as in the paper.", gt=0)
    weight_decay: float = setting(1e-4, "As in the paper.", ge=0)
    clip_norm: float = setting(10.0, "Of the global gradient, as in the paper.", gt=0)
    batch_size: int = setting(32, "Support examples a step.", ge=1, le=4096)
    external_slots: int = setting(1000, "External pairs sampled for each step (N1).", ge=1, le=100_000)
    external_sharpness: float = setting(20.0, "Scale of cosines in reading the external memory.", gt=0)


@dataclass(frozen=True)
class KeyValueSettings(SupportTraining):
    steps: int = setting(300, "Most training steps on a support set; validation picks how many.", ge=0)
    validate_every: int = setting(25, "Steps between validations.", ge=1)
    learning_rate: float = setting(1e-3, "Of Adam.", gt=0)
    hops: int = setting(2, "Reads of the external memory.", ge=1, le=20)
    memory_samples: int = setting(20, "External memories that each query is scored with.", ge=1, le=1000)


@dataclass(frozen=True)
class AbstractionSettings(SupportTraining):
    hidden: int = setting(1024, "Width of every LSTM, as in the paper.", ge=1, le=8192)
    slots: int = setting(500, "Of the abstraction memory (N2), as in the paper.", ge=1, le=65_536)
    slot_width: int = setting(512, "Of its keys and values, as in the paper.", ge=1, le=8192)
    reads: int = setting(5, "Controller steps (T), as in the paper.", ge=1, le=100)
    dropout: float = setting(0.5, "On LSTM inputs and outputs, as in the paper.", ge=0, lt=1)
    persistence: float = setting(0.05, "Share of each step's writes that the stored slots keep.", ge=0, le=1)
    class_share: float = searched(
        (0.6, 0.3, 0.9), "How far slots start from an example toward its class's mean."
    )
    sharpness: float = searched((20, 10, 40), "Scale of cosines in addressing the abstraction memory.")
