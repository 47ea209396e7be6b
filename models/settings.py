"""How settings are declared, and those of the trainer. This file loads no torch.

A setting with `search` values is chosen on the validation classes unless the user sets it.
"""

import dataclasses
from dataclasses import dataclass
from typing import Any


def setting(default: Any, reason: str, **limits: Any) -> Any:
    return dataclasses.field(default=default, metadata={"description": reason, **limits})


def searched(values: tuple[float, ...], reason: str, **limits: Any) -> Any:
    """The first value serves where there are no validation classes."""
    return setting(values[0], reason, search=values, **{"gt": None if "ge" in limits else 0} | limits)


def as_released(settings: type) -> dict[str, Any]:
    """For a model saved before a setting existed: the value, declared as `released`, that it behaved as."""
    return {f.name: f.metadata["released"] for f in dataclasses.fields(settings) if "released" in f.metadata}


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
