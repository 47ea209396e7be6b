"""The class whose mean unit feature is nearest by cosine: what a model fitted to the supports has to beat."""

import torch
import torch.nn.functional as F
from torch import Tensor

from models.fitted import FittedMethod, Support
from models.pooling import unit
from models.registry import register


@register("class-means", "Class means", kind="fitted")
class ClassMeans(FittedMethod):
    def fit(self, support: Support, generator: torch.Generator) -> None:
        self.means = unit(F.one_hot(support.labels).T.float() @ support.features)

    def predict(self, queries: Tensor) -> Tensor:
        return queries @ self.means.T
