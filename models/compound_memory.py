"""The memory of the Compound Memory Network as printed (Zhu and Yang 2018, sections 4.2 and 4.3).

It takes one video at a time, as its descriptors Q from cmn.py. The tables are made by
batched_memory.py, which the tests hold to this file's slots, keys, ages, losses and gradients.
"""

from collections.abc import Callable

import torch
from torch import Tensor

EMPTY = -1


class CompoundMemory:
    def __init__(
        self, slots: int, weight: Tensor, bias: Tensor, n_descriptors: int, noise: Callable[[], Tensor]
    ) -> None:
        """`weight` and `bias` are the FC layer's, and `noise` draws r of Eq. 7 for every slot."""
        self.weight, self.bias, self.noise = weight, bias, noise
        # Eq. 3, cleared
        self.C = torch.zeros(slots, n_descriptors, weight.shape[1] // n_descriptors)  # constituent keys
        self.A = torch.zeros(slots, len(bias))  # abstract keys
        self.V = torch.full((slots,), EMPTY)  # labels
        self.U = torch.zeros(slots, dtype=torch.long)  # ages

    def normalize(self, keys: Tensor) -> Tensor:
        """Eq. 4: (descriptors, dim) to one unit vector."""
        constituents = keys / keys.norm(dim=1, keepdim=True)  # c'
        compressed = self.weight @ constituents.flatten() + self.bias  # d'
        return compressed / compressed.norm()

    def nearest(self, z: Tensor) -> list[int]:
        """Eq. 5: n1, n2, … over the slots in use."""
        return [slot for slot in (self.A @ z).argsort(descending=True).tolist() if self.V[slot] != EMPTY]

    def predict(self, q: Tensor) -> int:
        return int(self.V[self.nearest(self.normalize(q))[0]])

    @torch.no_grad()
    def write(self, q: Tensor, y: int) -> int:
        """Store a labelled video, and give its slot."""
        nearest, r = self.nearest(self.normalize(q)), self.noise()
        if nearest and self.V[nearest[0]] == y:
            n = nearest[0]
            self.C[n] = q + self.C[n]  # Eq. 6
        else:
            empty = (self.V == EMPTY).nonzero()
            n = int(empty[0] if len(empty) else (self.U + r).argmax())  # Eq. 7
            self.C[n], self.V[n] = q, y  # Eq. 8
        self.A[n] = self.normalize(self.C[n])
        self.U += 1
        self.U[n] = 0
        return n

    def ranking_loss(self, q: Tensor, y: int, margin: float, rivals: range) -> Tensor:
        """Eq. 9, with its wrong slot from the labels in `rivals`. Zero if either slot has been evicted."""
        z = self.normalize(q)
        nearest = self.nearest(z)
        positives = [slot for slot in nearest if self.V[slot] == y]
        negatives = [slot for slot in nearest if self.V[slot] != y and int(self.V[slot]) in rivals]
        if not (positives and negatives):
            return torch.zeros(())
        return torch.relu(margin - z @ self.A[positives[0]] + z @ self.A[negatives[0]])


def global_label(label: int, episode: int, n_way: int) -> int:
    """Eq. 10: the episodes of a training batch share one memory."""
    return label + episode * n_way
