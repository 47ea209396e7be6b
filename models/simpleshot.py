"""SimpleShot (Wang et al. 2019): centre on the training classes, normalise, take the nearest class mean."""

from collections.abc import Iterable

import torch
from torch import Tensor

from models.pooling import mean_of, mean_pool, unit
from models.protonet import ProtoNet
from models.registry import register


@register("simpleshot", "SimpleShot")
class SimpleShot(ProtoNet):
    centre: Tensor

    def __init__(self, dim: int, settings: object) -> None:
        super().__init__(dim, settings)
        self.register_buffer("centre", torch.zeros(dim))

    def observe(self, batches: Iterable[tuple[Tensor, Tensor]]) -> None:
        self.centre = mean_of(mean_pool(*batch) for batch in batches)

    def embed(self, frames: Tensor, mask: Tensor) -> Tensor:
        return unit(mean_pool(frames, mask) - self.centre)
