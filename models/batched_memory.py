"""The memory of compound_memory.py, for many episodes at once.

No key is ever built. The FC layer of Eq. 4 is linear, so the abstract key of a slot is

    A[slot] = Σ over the slot's videos v and parts j of  weight[j] × P[v, j]

where P[v, j] is descriptor j of video v through its block of the FC layer, and one more part
holds the bias. The weights follow from inner products between videos of one class, and a read
needs only z · P. tests/models/test_cmn.py holds the two to the same slots, keys, ages and gradients.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from models.compound_memory import EMPTY

TINY = 1e-24


@dataclass(frozen=True)
class Arrival:
    """One video on its way into each memory of the batch."""

    label: int
    to_earlier: Tensor  # (batch, earlier videos, parts): z · P
    classmates: Tensor  # (classmates,): when the videos with this label arrived, this one last
    raw_products: Tensor  # (batch, classmates, parts): q · q, part by part
    products: Tensor  # (batch, classmates, parts, parts): P · P


class BatchedMemory:
    def __init__(self, like: Tensor, slots: int, age_noise: float, generator: torch.Generator) -> None:
        """`like` is (batch, videos to come, parts)."""
        batch, n_videos, parts = like.shape
        self.size = min(slots, n_videos)  # further slots would stay empty
        self._age_noise, self._generator = age_noise, generator
        self._rows = torch.arange(batch, device=like.device)
        self.n_written = 0
        self.values = like.new_full((batch, self.size), EMPTY, dtype=torch.long)  # V
        self._written_at = torch.zeros_like(self.values)
        self._n_inserted = torch.zeros_like(self._rows)
        # Which slot holds each video; `size` stands for none.
        self.slot_of = like.new_full((batch, n_videos), self.size, dtype=torch.long)
        self.weights = like.new_zeros(batch, n_videos, parts)
        self._squared_norms = like.new_zeros(batch, self.size, parts)  # ‖C[slot][j]‖²
        self._products = like.new_zeros(batch, self.size, parts, parts)

    @property
    def ages(self) -> Tensor:  # U
        return self.n_written - 1 - self._written_at

    @property
    def evictions(self) -> Tensor:
        return (self._n_inserted - self.size).clamp_min(0)

    def read(self, to_videos: Tensor) -> Tensor:
        """Eq. 5: z · P as (batch, queries, videos, parts) to z · A as (batch, queries, slots)."""
        batch, n_queries, n_videos, _ = to_videos.shape
        shares = (to_videos * self.weights[:, None, :n_videos]).sum(-1)
        owners = self.slot_of[:, None, :n_videos].expand_as(shares)
        similarities = shares.new_zeros(batch, n_queries, self.size + 1).scatter_add(2, owners, shares)
        return similarities[..., :-1].masked_fill(self.values[:, None] == EMPTY, -torch.inf)

    def write(self, video: Arrival) -> Tensor:
        """Blend the video into its nearest slot if that has its label, or else insert it. True if blended."""
        rows, now = self._rows, self.n_written
        nearest = self.read(video.to_earlier[:, None])[:, 0].max(1).indices  # n1
        blends = self.values[rows, nearest] == video.label
        slot = torch.where(blends, nearest, self._free_slot())  # Eq. 6, or Eq. 7 and 8
        if now >= self.size:
            self.slot_of.masked_fill_((self.slot_of == slot[:, None]) & ~blends[:, None], self.size)
        self._n_inserted += ~blends
        self.values[rows, slot], self._written_at[rows, slot], self.slot_of[:, now] = video.label, now, slot
        self._renormalize(video, slot, blends)
        self.n_written += 1
        return blends

    def _free_slot(self) -> Tensor:
        if self.n_written < self.size:
            return self._n_inserted
        noise = torch.rand(self.values.shape, generator=self._generator).to(self.values.device)
        oldest = (self.ages + self._age_noise * noise).argmax(1)  # Eq. 7
        return torch.where(self._n_inserted < self.size, self._n_inserted, oldest)

    def _renormalize(self, video: Arrival, slot: Tensor, blends: Tensor) -> None:
        """Eq. 4 for the slot just written, using ‖C + q‖² = ‖C‖² + 2 C·q + ‖q‖²."""
        rows = self._rows
        members = self.slot_of[:, video.classmates] == slot[:, None]
        counts = 2.0 * members[:, None]
        counts[..., -1] = 1
        squared_norms = (
            self._squared_norms[rows, slot] * blends[:, None] + (counts @ video.raw_products)[:, 0]
        )
        # Only the symmetric half of these products counts below, so doubling stands for both orders.
        added = (counts @ video.products.flatten(2)).view(len(rows), *self._products.shape[2:])
        products = self._products[rows, slot] * blends[:, None, None] + added
        self._squared_norms[rows, slot], self._products[rows, slot] = squared_norms, products

        weights = squared_norms.clamp_min(TINY).rsqrt()  # c' = c / ‖c‖
        key_norm = (weights[:, :, None] * products * weights[:, None]).sum((1, 2)).clamp_min(TINY).sqrt()
        weights = weights / key_norm[:, None]  # d = d' / ‖d'‖
        kept = self.weights[:, video.classmates]
        self.weights[:, video.classmates] = torch.where(members[..., None], weights[:, None], kept)
