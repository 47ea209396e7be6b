"""What CMN, Plain CMN and LSTM-emb share: keys, the memory and the ranking loss (Zhu and Yang 2018)."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.bank import Bank, dot
from models.batched_memory import EMPTY, Arrival, BatchedMemory
from models.episodic import Episodes, EpisodicMethod
from models.key_layer import FullBlocks, LowRankBlocks
from models.pooling import unit
from models.settings import setting
from models.standardizing import Standardizer, StandardizingSettings


@dataclass(frozen=True)
class MemorySettings(StandardizingSettings):
    rank: int = setting(
        64, "Of the FC layer, beside its diagonal; 0 is a full matrix.", ge=0, le=8192, released=0
    )
    slots: int = setting(512, "Memory size.", ge=1, le=65_536)
    margin: float = setting(0.5, "Of the ranking loss.", ge=0)
    negatives: Literal["episode", "memory"] = setting(
        "episode", "Where the ranking loss finds its wrong slot."
    )
    age_noise: float = setting(8.0, "Upper bound of the random term in choosing the oldest slot.", ge=0)


class MemoryNetwork(EpisodicMethod):
    """Everything but the descriptors, which a subclass supplies."""

    evictions: Tensor

    def __init__(self, dim: int, settings: MemorySettings, shares: list[float]) -> None:
        """The key starts as the sum of the unit descriptors, each times its share."""
        super().__init__(dim, settings)
        self.standardize = Standardizer(dim, settings)
        # The FC layer of Eq. 4, one block a descriptor.
        self.blocks = LowRankBlocks(dim, shares, settings.rank) if settings.rank else FullBlocks(dim, shares)
        self.bias = nn.Parameter(torch.zeros(dim))
        self.register_buffer("evictions", torch.tensor(0))  # over all of training

    def observe(self, batches: Iterable[tuple[Tensor, Tensor]]) -> None:
        videos = self.standardize.observe(batches)
        if isinstance(self.blocks, LowRankBlocks):
            self.blocks.aim_at(unit(videos))

    def describe(self, frames: Tensor, mask: Tensor) -> Tensor:
        """Q, as (videos, descriptors, dim)."""
        raise NotImplementedError

    def embed(self, frames: Tensor, mask: Tensor) -> dict[str, Tensor]:
        descriptors = self.describe(frames, mask)
        parts = self.blocks.project(descriptors)
        norms = descriptors.norm(dim=-1).clamp_min(1e-12)
        key = unit(((1 / norms)[:, None] @ parts)[:, 0] + self.bias)  # Eq. 4
        return {
            "key": key,
            "raw": descriptors,
            "parts": torch.cat([parts, self.bias.expand_as(key)[:, None]], 1),
        }

    def remember(self, bank: Bank, support: Tensor, labels: Tensor) -> tuple[BatchedMemory, Tensor]:
        """Write each row of `support` into a cleared memory. Also gives which writes were blends."""
        to_supports = bank.compare(support, support, left="key", right="parts")
        # In evaluation the noise of Eq. 7 is the same on every call, so that scores are repeatable.
        seed = int(torch.randint(2**31, ())) if self.training else 0
        generator = torch.Generator().manual_seed(seed)
        memory = BatchedMemory(to_supports[:, 0], self.settings.slots, self.settings.age_noise, generator)
        arrivals = {}
        for label in labels.unique().tolist():
            times = (labels == label).nonzero()[:, 0]
            videos = support[:, times]
            raw = bank.compare_classmates(videos, videos, _part_by_part, "raw")
            products = bank.compare_classmates(videos, videos, field="parts")
            for rank, time in enumerate(times.tolist()):
                seen = slice(rank + 1)
                arrivals[time] = Arrival(
                    label,
                    to_supports[:, time, :time],
                    times[seen],
                    raw[:, rank, seen],
                    products[:, rank, seen],
                )
        return memory, torch.stack([memory.write(arrivals[time]) for time in sorted(arrivals)], 1)

    def score(self, bank: Bank, episodes: Episodes) -> Tensor:
        """Each label's most similar slot; the best of them is V[n1]."""
        memory, _ = self.remember(bank, episodes.support, episodes.support_labels)
        similarities = memory.read(bank.compare(episodes.query, episodes.support, left="key", right="parts"))
        labels = memory.values.clamp_min(0)[:, None].expand_as(similarities)
        scores = similarities.new_full((*episodes.query.shape, episodes.n_way), -2.0)  # below any cosine
        return scores.scatter_reduce(2, labels, similarities, "amax")

    def loss(self, frames: Tensor, mask: Tensor, episodes: Episodes, answers: Tensor) -> Tensor:
        """All episodes of the batch share one memory, whose keys carry no gradient."""
        offsets = episodes.n_way * torch.arange(len(episodes), device=frames.device)[:, None]  # Eq. 10
        support, query = episodes.support.T.flatten(), episodes.query.flatten()  # episodes take turns
        with torch.no_grad():
            stored = Bank(self.embed(frames[support], mask[support]))
            order = torch.arange(len(support), device=frames.device)[None]
            memory, _ = self.remember(stored, order, (episodes.support_labels + offsets).T.flatten())
            self.evictions += memory.evictions.sum()
        keys = self.embed(frames[query], mask[query])["key"]
        similarities = memory.read(dot(keys[None], stored.fields["parts"][None]))[0]

        is_right = memory.values == (answers + offsets).view(-1, 1)
        is_wrong = ~is_right & (memory.values != EMPTY)
        if self.settings.negatives == "episode":
            # Another episode's slot is often the query's own class under another id.
            is_wrong &= memory.values // episodes.n_way == (answers + offsets).view(-1, 1) // episodes.n_way
        positive = similarities.masked_fill(~is_right, -1).amax(1)
        negative = similarities.masked_fill(~is_wrong, -1).amax(1)
        losses = F.relu(self.settings.margin - positive + negative)  # Eq. 9
        return (losses * (is_right.any(1) & is_wrong.any(1))).mean()  # an evicted label has no loss


def _part_by_part(left: Tensor, right: Tensor) -> Tensor:
    # The bias counts as a descriptor that is the same unit vector in every video.
    return F.pad(torch.einsum("eajd,ebjd->eabj", left, right), (0, 1), value=1.0)
