"""From padded frame sequences to fixed shapes."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor


def unit(vectors: Tensor) -> Tensor:
    return F.normalize(vectors, dim=-1)


def mean_pool(frames: Tensor, mask: Tensor) -> Tensor:
    weights = mask / mask.sum(1, keepdim=True)
    return (weights[:, None] @ frames)[:, 0]


def resample(frames: Tensor, mask: Tensor, count: int) -> Tensor:
    """(videos, count, dim): the frames at the centres of equal stretches of each video."""
    centres = (2 * torch.arange(count, device=mask.device) + 1) * mask.sum(1, keepdim=True) // (2 * count)
    return frames[torch.arange(len(frames), device=mask.device)[:, None], centres]


def mean_of(batches: Iterable[Tensor]) -> Tensor:
    sums, counts = zip(*((batch.sum(0), len(batch)) for batch in batches), strict=True)
    return torch.stack(sums).sum(0) / sum(counts)
