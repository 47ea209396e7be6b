"""The FC layer of Eq. 4 (Zhu and Yang 2018), as one square block for each descriptor.

Each block starts as a multiple of the identity, which loses nothing that the backbone knows.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Adam moves every number at one rate, and a diagonal has few numbers to move.
DIAGONAL_PACE = 20
POWER_ITERATIONS = 3


class FullBlocks(nn.ParameterList):
    def __init__(self, dim: int, shares: list[float]) -> None:
        super().__init__(share * torch.eye(dim) for share in shares)

    def project(self, descriptors: Tensor) -> Tensor:
        """(videos, descriptors, dim), each descriptor through its block."""
        return torch.stack([F.linear(descriptors[:, j], block) for j, block in enumerate(self)], 1)


class LowRankBlocks(nn.Module):
    """A diagonal plus a low-rank matrix: it validates at least as well as a full one, for less work."""

    def __init__(self, dim: int, shares: list[float], rank: int) -> None:
        super().__init__()
        rank = min(rank, dim)
        self.diagonal = nn.Parameter(torch.tensor(shares)[:, None].repeat(1, dim) / DIAGONAL_PACE)
        self.down = nn.Parameter(nn.init.orthogonal_(torch.empty(dim, rank)).repeat(len(shares), 1, 1))
        self.up = nn.Parameter(torch.zeros(len(shares), rank, dim))

    @torch.no_grad()
    def aim_at(self, vectors: Tensor) -> None:
        """Start the low-rank part on the directions in which these vary most."""
        centred, axes = vectors - vectors.mean(0), self.down[0]
        for _ in range(POWER_ITERATIONS):
            axes = torch.linalg.qr(centred.T @ (centred @ axes)).Q
        self.down[:] = axes

    def project(self, descriptors: Tensor) -> Tensor:
        mixed = (descriptors.transpose(0, 1) @ self.down @ self.up).transpose(0, 1)
        return DIAGONAL_PACE * self.diagonal * descriptors + mixed
