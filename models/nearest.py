"""Nearest-pretrain and Nearest-finetune (Zhu and Yang 2018, section 5.3)."""

from torch import Tensor

from models.bank import Bank
from models.episodic import Episodes, EpisodicMethod
from models.pooling import mean_pool, unit
from models.registry import register


@register("nearest-pretrain", "Nearest-pretrain")
@register("nearest-finetune", "Nearest-finetune", features="rgb")
class Nearest(EpisodicMethod):
    pairs_per_batch = 1_000_000

    def embed(self, frames: Tensor, mask: Tensor) -> Tensor:
        return unit(mean_pool(frames, mask))

    def score(self, bank: Bank, episodes: Episodes) -> Tensor:
        return episodes.class_max(bank.compare(episodes.query, episodes.support))
