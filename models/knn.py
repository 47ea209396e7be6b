"""Nearest neighbour by l1 or l2 distance (Xu, Zhu and Yang 2017, section 4.4.1)."""

import torch
from torch import Tensor

from models.fitted import FittedMethod, Support
from models.registry import register


@register("knn-l2", "k-NN (L2)", kind="fitted")
class NearestL2(FittedMethod):
    norm = 2

    def fit(self, support: Support, generator: torch.Generator) -> None:
        self.support = support

    def predict(self, queries: Tensor) -> Tensor:
        closeness = -torch.cdist(queries, self.support.features, p=self.norm)
        scores = closeness.new_full((len(queries), self.support.n_way), -torch.inf)
        return scores.scatter_reduce(1, self.support.labels.expand_as(closeness), closeness, "amax")


@register("knn-l1", "k-NN (L1)", kind="fitted")
class NearestL1(NearestL2):
    norm = 1
