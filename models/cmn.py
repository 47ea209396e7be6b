"""The Compound Memory Network (Zhu and Yang 2018, section 4). Read compound_memory.py for its memory.

If the FC layer weighs all descriptors alike, moving attention from one to another changes nothing, and H
gets no gradient. So the key starts as the first descriptor alone, and training brings in the others.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from models.memory_network import MemoryNetwork, MemorySettings
from models.pooling import mean_pool
from models.registry import register
from models.settings import searched, setting

HEAD_START = 0.6  # of the first component's logit, as a share of the contrast


@dataclass(frozen=True)
class CmnSettings(MemorySettings):
    descriptors: int = setting(5, "Multi-saliency descriptors, and so constituent keys a slot.", ge=1, le=64)
    sharpness: float = setting(
        50.0, "Scale of the attention's logits, and so how fast H learns.", gt=0, released=1
    )
    contrast: float = searched((12, 3, 0.5), "Deviation of those logits at the start.")
    relative: bool = setting(
        True,
        "Attend by how a frame differs from its video's mean; false is Eq. 2 as printed.",
        released=False,
    )

    @property
    def remark(self) -> str:
        return "unlike Eq. 2, attention sees each frame less its video's mean" if self.relative else ""


@register("cmn", "CMN", CmnSettings)
@register("cmn-untrained", "CMN, untrained", CmnSettings, like="cmn", fixed={"steps": 0})
@register("cmn-as-printed", "CMN as printed", CmnSettings, like="cmn", fixed={"relative": False})
class CompoundMemoryNetwork(MemoryNetwork):
    def __init__(self, dim: int, settings: CmnSettings) -> None:
        others = settings.descriptors - 1
        super().__init__(dim, settings, shares=[1.0] + [0.0] * others)
        # H. The first component starts neutral, and the others surround it, so that a frame that stands
        # out in any direction goes to one of them.
        around = settings.contrast / settings.sharpness * torch.randn(others, dim)
        self.components = nn.Parameter(
            torch.cat([torch.zeros(1, dim), around - (others > 1) * around.mean(0)])
        )

    def attention(self, frames: Tensor, mask: Tensor) -> Tensor:
        """a of Eq. 2, as (videos, frames, descriptors): each frame is shared out among the components."""
        return self._attend(self.standardize(frames), mask)

    def describe(self, frames: Tensor, mask: Tensor) -> Tensor:
        frames = self.standardize(frames)  # P
        attention = self._attend(frames, mask)
        return attention.mT @ frames - attention.sum(1)[..., None] * self.components  # q of Eq. 2

    @torch.no_grad()
    def diagnose(self, batches: Iterable[tuple[Tensor, Tensor]]) -> dict[str, float]:
        """`attention` is 0 if every frame is shared equally, and 1 if each goes to one descriptor."""
        if self.settings.descriptors == 1:
            return {}
        weights = torch.cat([self.attention(frames, mask)[mask] for frames, mask in batches])
        entropy = float(torch.special.entr(weights).sum(1).mean())
        return {"attention": 1 - entropy / math.log(self.settings.descriptors)}

    def _attend(self, frames: Tensor, mask: Tensor) -> Tensor:
        logits = frames @ self.components.T * (self.settings.sharpness / self.dim**0.5)
        if self.settings.relative:
            logits = logits - mean_pool(logits, mask)[:, None]
            logits[..., 0] += HEAD_START * self.settings.contrast
        return logits.softmax(-1) * mask[..., None]
