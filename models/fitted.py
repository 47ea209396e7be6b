"""The interface of a method that trains on each support set, and the external memory it may use."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.settings import NoSettings, setting


class Pairs(NamedTuple):
    keys: Tensor  # (slots, dim) unit image features
    values: Tensor  # (slots, label dim) label embeddings

    def centred(self, vectors: Tensor) -> Tensor:
        """About the keys' mean. Raw features are all so alike that a read would weigh every slot the same."""
        return F.normalize(vectors - self.keys.mean(0), dim=-1)


class ExternalMemory(Protocol):
    @property
    def label_dim(self) -> int: ...

    def sample(self, slots: int, generator: torch.Generator) -> Pairs: ...


@dataclass(frozen=True)
class Support:
    features: Tensor  # (examples, dim) unit vectors
    labels: Tensor  # (examples,)
    external: ExternalMemory | None = None

    @property
    def n_way(self) -> int:
        return int(self.labels.max()) + 1


class FittedMethod(nn.Module):
    """Implement `fit` and `predict`."""

    Settings: ClassVar[type] = NoSettings

    def __init__(self, dim: int, settings: Any) -> None:
        super().__init__()
        self.dim, self.settings = dim, settings

    def fit(self, support: Support, generator: torch.Generator) -> None:
        raise NotImplementedError

    def fit_stepwise(self, support: Support, generator: torch.Generator) -> Iterator[int]:
        """Yield the number of steps taken, from 0; the method can predict at each."""
        self.fit(support, generator)
        yield 0

    def predict(self, queries: Tensor) -> Tensor:
        """(queries, way) scores; or (runs, queries, way) if prediction is random."""
        raise NotImplementedError


@dataclass(frozen=True)
class GradientSettings:
    steps: int = setting(80, "Most training steps on a support set; validation picks how many.", ge=0)
    validate_every: int = setting(10, "Steps between validations.", ge=1)
    learning_rate: float = setting(1e-4, "Of Adam, as in the paper.", gt=0)
    weight_decay: float = setting(1e-4, "As in the paper.", ge=0)
    clip_norm: float = setting(10.0, "Of the global gradient, as in the paper.", gt=0)
    batch_size: int = setting(32, "Support examples a step.", ge=1, le=4096)
    external_slots: int = setting(1000, "External pairs sampled for each step (N1).", ge=1, le=100_000)
    external_sharpness: float = setting(20.0, "Scale of cosines in reading the external memory.", gt=0)


class GradientMethod(FittedMethod):
    """Trained by cross-entropy with the optimiser of Xu, Zhu and Yang 2017, section 4.2."""

    Settings: ClassVar[type] = GradientSettings

    def start(self, support: Support, generator: torch.Generator) -> None:
        """Build the layers for this support set."""
        raise NotImplementedError

    def training_logits(self, features: Tensor, external: Pairs | None) -> Tensor:
        raise NotImplementedError

    def fit(self, support: Support, generator: torch.Generator) -> None:
        for _ in self.fit_stepwise(support, generator):
            pass

    def fit_stepwise(self, support: Support, generator: torch.Generator) -> Iterator[int]:
        settings = self.settings
        self.start(support, generator)
        optimizer = torch.optim.Adam(
            self.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )
        for step in range(settings.steps):
            self.eval()
            yield step
            self.train()
            batch = torch.randperm(len(support.labels), generator=generator)[: settings.batch_size]
            pairs = support.external.sample(settings.external_slots, generator) if support.external else None
            optimizer.zero_grad()
            logits = self.training_logits(support.features[batch], pairs)
            F.cross_entropy(logits, support.labels[batch]).backward()
            nn.utils.clip_grad_norm_(self.parameters(), settings.clip_norm)
            optimizer.step()
        self.eval()
        yield settings.steps


def imprint(layer: nn.Linear, inputs: Tensor, support: Support, sharpness: float) -> None:
    """Start a classifier as the nearest class mean of its inputs, so that no steps go on getting there."""
    members = F.one_hot(support.labels).float()
    centre = inputs.mean(0)
    means = (members / members.sum(0)).T @ (inputs - centre)
    scale = sharpness / means.square().sum(1).mean().clamp_min(1e-12)
    with torch.no_grad():
        layer.weight.copy_(scale * means)
        layer.bias.copy_(-scale * (means @ centre + means.square().sum(1) / 2))
