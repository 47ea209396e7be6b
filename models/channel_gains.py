"""A learned weight on each channel: the diagonal of CMN's FC layer, for the baselines that lack one."""

import torch
from torch import Tensor, nn

from models.key_layer import DIAGONAL_PACE


class ChannelGains(nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.offsets = nn.Parameter(torch.zeros(dim))

    def forward(self, vectors: Tensor) -> Tensor:
        return vectors * (1 + DIAGONAL_PACE * self.offsets)
