"""Bidirectional frame matching: the Chamfer similarity, or mean Hausdorff distance, between two videos."""

from torch import Tensor

from models.bank import Bank, dot
from models.episodic import Episodes, EpisodicMethod
from models.pooling import resample, unit
from models.registry import register

FRAMES = 10


def chamfer(left: Tensor, right: Tensor) -> Tensor:
    cosines = dot(left, right)  # (..., frames, frames)
    return cosines.amax(-1).mean(-1) + cosines.amax(-2).mean(-1)


@register("frame-matching", "Frame matching")
class FrameMatching(EpisodicMethod):
    def embed(self, frames: Tensor, mask: Tensor) -> Tensor:
        return unit(resample(frames, mask, FRAMES))

    def score(self, bank: Bank, episodes: Episodes) -> Tensor:
        return episodes.class_mean(bank.compare(episodes.query, episodes.support, chamfer))
