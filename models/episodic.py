"""The interface of a method that embeds each video once, then scores batches of episodes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.bank import Bank, Embedded
from models.settings import NoSettings


@dataclass(frozen=True)
class Episodes:
    """Indices into a bank of embedded videos. The queries' answers are kept elsewhere."""

    support: Tensor  # (episodes, supports)
    support_labels: Tensor  # (supports,), the same in every episode; which class a label means varies
    query: Tensor  # (episodes, queries)
    classes: Tensor | None = None  # (episodes, way): the row of `Bank.names` that each label means

    def __len__(self) -> int:
        return len(self.support)

    def __getitem__(self, rows: slice) -> Episodes:
        classes = None if self.classes is None else self.classes[rows]
        return Episodes(self.support[rows], self.support_labels, self.query[rows], classes)

    def to(self, device: torch.device | str) -> Episodes:
        return Episodes(**{name: value.to(device) for name, value in vars(self).items() if value is not None})

    @property
    def n_way(self) -> int:
        return int(self.support_labels.max()) + 1

    @property
    def one_hot(self) -> Tensor:  # (supports, way)
        return F.one_hot(self.support_labels).float()

    def class_mean(self, scores: Tensor) -> Tensor:
        """(..., supports) to (..., way)."""
        return scores @ (self.one_hot / self.one_hot.sum(0))

    def class_max(self, scores: Tensor) -> Tensor:
        """(..., supports) to (..., way)."""
        best = scores.new_full((*scores.shape[:-1], self.n_way), -torch.inf)
        return best.scatter_reduce(-1, self.support_labels.expand_as(scores), scores, "amax")


class EpisodicMethod(nn.Module):
    """Implement `embed` and `score`. A method whose Settings extend `Training` is trained first."""

    Settings: ClassVar[type] = NoSettings
    # Whether a query's scores may depend on the other queries of its episode.
    transductive: ClassVar[bool] = False
    # Whether `Bank.names` is filled.
    uses_names: bool = False
    # Episodes × supports × queries that `score` is given at once.
    pairs_per_batch: ClassVar[int] = 100_000

    def __init__(self, dim: int, settings: Any) -> None:
        super().__init__()
        self.dim, self.settings = dim, settings
        self.streams = {"": dim}  # the width of each backbone's features, in the order they are joined

    def observe(self, batches: Iterable[tuple[Tensor, Tensor]]) -> None:
        """Take statistics from unlabelled (frames, mask) batches of the training videos."""

    def embed(self, frames: Tensor, mask: Tensor) -> Embedded:
        """Frames (videos, frames, dim), with False in `mask` (videos, frames) at padding."""
        raise NotImplementedError

    def score(self, bank: Bank, episodes: Episodes) -> Tensor:
        """(episodes, queries, way); higher is likelier."""
        raise NotImplementedError

    def loss(self, frames: Tensor, mask: Tensor, episodes: Episodes, answers: Tensor) -> Tensor:
        scores = self.score(Bank(self.embed(frames, mask)), episodes)
        return F.cross_entropy(scores.flatten(0, 1), answers.flatten())
