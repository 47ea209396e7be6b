"""Soft k-means (Ren et al. 2018, section 3.1.1): prototypes refined by the episode's queries.

It assumes nothing of how many queries each class has. A prototype is a weighted sum of the episode's
videos, so only their inner products are needed.
"""

from dataclasses import dataclass

from torch import Tensor

from models.bank import Bank
from models.episodic import Episodes, EpisodicMethod
from models.kernels import class_centres, closeness, episode_cosines
from models.pooling import mean_pool, unit
from models.registry import register
from models.settings import searched, setting


@dataclass(frozen=True)
class SoftKMeansSettings:
    sharpness: float = searched((10, 3, 30), "Scale of squared distances before the softmax.")
    iterations: int = setting(5, "Refinements of the prototypes.", ge=0, le=1000)
    validation_episodes: int = setting(200, "At each of 1 and 5 shots.", ge=1, le=100_000)


@register("soft-k-means", "Soft k-means", SoftKMeansSettings, transductive=True)
class SoftKMeans(EpisodicMethod):
    def embed(self, frames: Tensor, mask: Tensor) -> Tensor:
        return unit(mean_pool(frames, mask))

    def score(self, bank: Bank, episodes: Episodes) -> Tensor:
        cosines, n_queries = episode_cosines(bank, episodes), episodes.query.shape[1]
        assigned = cosines.new_zeros(len(episodes), episodes.n_way, n_queries)
        for _ in range(self.settings.iterations + 1):
            logits = self.settings.sharpness * closeness(
                class_centres(episodes, assigned), cosines, n_queries
            )
            assigned = logits.softmax(1)
        return logits.mT
