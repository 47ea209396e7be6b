"""Temporal-Relational CrossTransformers (Perrett et al. 2021), on frozen features, with pairs and triples."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.bank import Bank
from models.episodic import Episodes, EpisodicMethod
from models.pooling import mean_of, mean_pool, resample, unit
from models.registry import register
from models.settings import Training, searched, setting

FRAMES = 8
ORDERS = (2, 3)
POSITION_SCALE = 0.1


@dataclass(frozen=True)
class TrxSettings(Training):
    learning_rate: float = setting(3e-5, "Of Adam; a step has few episodes.", gt=0)
    batch_episodes: int = setting(2, "Episodes a step.", ge=1, le=1024)
    validation_episodes: int = setting(300, "At each of 1 and 5 shots.", ge=1, le=100_000)
    width: int = setting(512, "Of keys and values.", ge=1, le=8192)
    sharpness: float = searched((1, 0.25, 0.5), "Scale of the attention logits; 1 is the TRX paper's.")
    unit_values: bool = setting(True, "Compare tuples' values by direction alone.", released=False)
    max_episodes: int = setting(2000, "Scored on only this many of the shared episodes: it is slow.", ge=2)


class CrossTransformer(nn.Module):
    """Compares ordered tuples of `order` frames."""

    chooses: Tensor

    def __init__(self, dim: int, order: int, settings: TrxSettings) -> None:
        super().__init__()
        self.width, self.sharpness = settings.width, settings.sharpness
        self.unit_values = settings.unit_values
        # A linear map of a concatenated tuple is a sum over its places, so frames are mapped once.
        self.keys = nn.Linear(dim, order * self.width, bias=False)
        self.values = nn.Linear(dim, order * self.width, bias=False)
        nn.init.orthogonal_(self.keys.weight)
        nn.init.orthogonal_(self.values.weight)
        self.norm = nn.LayerNorm(self.width, eps=1e-9)
        rows = torch.tensor(list(combinations(range(FRAMES), order))) * order + torch.arange(order)
        self.register_buffer("chooses", F.one_hot(rows, FRAMES * order).sum(1).float(), persistent=False)

    def project(self, frames: Tensor) -> tuple[Tensor, Tensor]:  # each (videos, frames × places, width)
        shape = (len(frames), -1, self.width)
        return self.keys(frames).view(shape), self.values(frames).view(shape)

    def distance(self, query: tuple[Tensor, Tensor], support: tuple[Tensor, Tensor]) -> Tensor:
        """(episodes, queries): how far query tuples are from what attention rebuilds out of one class."""
        query_keys, support_keys = (
            self.norm(self.chooses @ keys).flatten(1, 2) for keys, _ in (query, support)
        )
        attention = (query_keys @ support_keys.mT * (self.sharpness / self.width**0.5)).softmax(-1)
        on_frames = (attention.unflatten(-1, (-1, len(self.chooses))) @ self.chooses).flatten(-2)
        values = self.chooses @ query[1]
        prototypes = (on_frames @ support[1].flatten(1, 2)).view_as(values)
        if self.unit_values:  # else a class whose prototypes are short is near to every query
            values, prototypes = unit(values), unit(prototypes)
        return (values - prototypes).square().sum(-1).mean(-1)


@register("trx", "TRX", TrxSettings)
class Trx(EpisodicMethod):
    pairs_per_batch = 200
    centre: Tensor
    positions: Tensor

    def __init__(self, dim: int, settings: TrxSettings) -> None:
        super().__init__(dim, settings)
        self.transformers = nn.ModuleDict({str(n): CrossTransformer(dim, n, settings) for n in ORDERS})
        self.log_scale = nn.Parameter(torch.tensor(2.0))
        angles = torch.arange(FRAMES)[:, None] / 10_000 ** (torch.arange(dim) // 2 * 2 / dim)
        waves = torch.where(torch.arange(dim) % 2 == 0, angles.sin(), angles.cos())
        self.register_buffer("positions", POSITION_SCALE * unit(waves), persistent=False)
        self.register_buffer("centre", torch.zeros(dim))

    def observe(self, batches: Iterable[tuple[Tensor, Tensor]]) -> None:
        self.centre = mean_of(mean_pool(unit(frames), mask) for frames, mask in batches)

    def embed(self, frames: Tensor, mask: Tensor) -> dict[str, Tensor]:
        placed = unit(unit(resample(frames, mask, FRAMES)) - self.centre) + self.positions
        fields = {}
        for order, transformer in self._transformers():
            fields[f"keys{order}"], fields[f"values{order}"] = transformer.project(placed)
        return fields

    def score(self, bank: Bank, episodes: Episodes) -> Tensor:
        def take(order: str, videos: Tensor) -> tuple[Tensor, Tensor]:
            return bank.take(f"keys{order}", videos), bank.take(f"values{order}", videos)

        members = [episodes.support[:, episodes.support_labels == label] for label in range(episodes.n_way)]
        distances = []
        for order, transformer in self._transformers():
            query = take(order, episodes.query)
            distances.append(
                torch.stack([transformer.distance(query, take(order, ids)) for ids in members], -1)
            )
        return -self.log_scale.exp() * torch.stack(distances).mean(0)

    def _transformers(self) -> list[tuple[str, CrossTransformer]]:
        return [
            (order, part) for order, part in self.transformers.items() if isinstance(part, CrossTransformer)
        ]
