"""OTAM (Cao et al. 2020), on frozen features: the cost of the best order-keeping alignment of two videos."""

from dataclasses import dataclass

import torch
from torch import Tensor

from models.bank import Bank, dot
from models.episodic import Episodes
from models.frame_matching import FrameMatching
from models.registry import register
from models.settings import searched


@dataclass(frozen=True)
class OtamSettings:
    smoothing: float = searched((0.1, 0.01, 0.03, 0.3), "Of the soft minimum over alignments.")


@register("otam", "OTAM", OtamSettings)
class Otam(FrameMatching):
    pairs_per_batch = 20_000

    def score(self, bank: Bank, episodes: Episodes) -> Tensor:
        cosines = bank.compare(episodes.query, episodes.support, dot)
        gains = (cosines.movedim((-2, -1), (0, 1)).contiguous() - 1) / self.settings.smoothing
        both_ways = _soft_best_path(gains) + _soft_best_path(gains.transpose(0, 1))
        return episodes.class_mean(both_ways * self.settings.smoothing)


def _soft_best_path(gains: Tensor) -> Tensor:
    """Log of Σ exp(gain) over paths through (rows, columns, ...).

    A path takes one cell of each column, staying in its row or moving down one. It may start and
    end in any row, which is what the paper's two columns of zero padding allow.
    """
    totals = gains[:, 0]
    for column in gains.unbind(1)[1:]:
        totals = column + torch.cat([totals[:1], torch.logaddexp(totals[1:], totals[:-1])])
    return totals.logsumexp(0)
