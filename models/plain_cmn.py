"""Plain CMN (Zhu and Yang 2018, section 5.3): the same memory, with one mean-pooled vector a video."""

from torch import Tensor

from models.memory_network import MemoryNetwork, MemorySettings
from models.pooling import mean_pool, unit
from models.registry import register


@register("plain-cmn", "Plain CMN", MemorySettings)
class PlainCmn(MemoryNetwork):
    def __init__(self, dim: int, settings: MemorySettings) -> None:
        super().__init__(dim, settings, shares=[1.0])

    def describe(self, frames: Tensor, mask: Tensor) -> Tensor:
        return unit(mean_pool(self.standardize(frames), mask))[:, None]
