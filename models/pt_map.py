"""PT-MAP (Hu, Gripon and Pateux 2021): class centres moved by optimal transport of the queries.

The transport gives each class an equal share of the queries, so this gains most where that is true.
A centre is a weighted sum of the episode's videos, so only their inner products are needed.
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
class PtMapSettings:
    power: float = setting(0.5, "Of the power transform (β), as in the paper.", gt=0)
    sharpness: float = searched((10, 3, 30), "Scale of the transport's costs (λ); 10 is the paper's.")
    rate: float = setting(0.2, "How far a centre moves in a step (α).", gt=0, le=1)
    iterations: int = setting(20, "Steps of the centres.", ge=0, le=1000)
    scalings: int = setting(10, "Sinkhorn's scalings in each step.", ge=1, le=1000)
    validation_episodes: int = setting(200, "At each of 1 and 5 shots.", ge=1, le=100_000)


@register("pt-map", "PT-MAP", PtMapSettings, transductive=True)
class PtMap(EpisodicMethod):
    def embed(self, frames: Tensor, mask: Tensor) -> Tensor:
        x = mean_pool(frames, mask)
        return unit(x.sign() * x.abs() ** self.settings.power)

    def score(self, bank: Bank, episodes: Episodes) -> Tensor:
        cosines, n_queries = episode_cosines(bank, episodes), episodes.query.shape[1]
        centres = class_centres(episodes, cosines.new_zeros(len(episodes), episodes.n_way, n_queries))
        for _ in range(self.settings.iterations + 1):
            plan = self._transport(closeness(centres, cosines, n_queries))
            centres = centres.lerp(class_centres(episodes, plan), self.settings.rate)
        return plan.clamp_min(1e-30).log().mT

    def _transport(self, closeness: Tensor) -> Tensor:
        """(episodes, way, queries): each query shared out among the classes, whose totals are equal."""
        plan = (self.settings.sharpness * closeness).softmax(1).clamp_min(1e-30)
        if plan.shape[2] >= plan.shape[1]:  # fewer queries than classes cannot be shared equally
            for _ in range(self.settings.scalings):
                plan = plan / plan.sum(2, keepdim=True)
                plan = plan / plan.sum(1, keepdim=True)
        return plan
