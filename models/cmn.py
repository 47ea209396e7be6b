"""The Compound Memory Network (Zhu and Yang 2018, section 4). Read compound_memory.py for its memory."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from models.memory_network import MemoryNetwork, MemorySettings
from models.registry import register
from models.settings import setting


@dataclass(frozen=True)
class CmnSettings(MemorySettings):
    descriptors: int = setting(5, "Multi-saliency descriptors, and so constituent keys a slot.", ge=1, le=64)


@register("cmn", "CMN", CmnSettings)
@register("cmn-untrained", "CMN, untrained", CmnSettings, like="cmn", fixed={"steps": 0})
class CompoundMemoryNetwork(MemoryNetwork):
    def __init__(self, dim: int, settings: CmnSettings) -> None:
        super().__init__(dim, settings, settings.descriptors)
        # H. Random, since equal components would stay equal for ever.
        self.components = nn.Parameter(0.01 * torch.randn(settings.descriptors, dim))

    def attention(self, frames: Tensor, mask: Tensor) -> Tensor:
        """a of Eq. 2, as (videos, frames, descriptors): each frame is shared out among the components."""
        return (frames @ self.components.T / self.dim**0.5).softmax(-1) * mask[..., None]

    def describe(self, frames: Tensor, mask: Tensor) -> Tensor:
        attention = self.attention(frames, mask)
        return attention.mT @ frames - attention.sum(1)[..., None] * self.components  # q of Eq. 2
