"""Exemplar-SVMs (Malisiewicz, Gupta and Efros 2011): one SVM for each example, against the other classes."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.svm import SVC
from torch import Tensor

from models.fitted import FittedMethod, Support
from models.registry import register
from models.settings import searched, setting


@dataclass(frozen=True)
class SvmSettings:
    c: float = setting(0.1, "Inverse strength of the L2 penalty, as in the paper.", gt=0)
    length: float = searched(
        (10, 3, 30), "Of each feature vector, which the paper leaves open and C depends on."
    )


@register("exemplar-svm", "Exemplar-SVM", SvmSettings, kind="fitted")
class ExemplarSvm(FittedMethod):
    def fit(self, support: Support, generator: torch.Generator) -> None:
        features, labels = self.settings.length * support.features, support.labels.cpu().numpy()
        products = (features @ features.T).double().cpu().numpy()
        coefficients, biases = np.zeros_like(products), np.zeros(len(labels))
        for exemplar, label in enumerate(labels):
            rows = np.append(np.flatnonzero(labels != label), exemplar)
            # The lone positive weighs as much as all the negatives.
            svm = SVC(C=self.settings.c, kernel="precomputed", class_weight={True: len(rows) - 1, False: 1})
            svm.fit(products[np.ix_(rows, rows)], rows == exemplar)
            coefficients[exemplar, rows[svm.support_]], biases[exemplar] = (
                svm.dual_coef_[0],
                svm.intercept_[0],
            )
        members = F.one_hot(support.labels).float()
        ensemble = (members / members.sum(0)).T  # a class's score is the mean of its exemplars'
        self.weight = ensemble @ torch.from_numpy(coefficients).to(features) @ features
        self.bias = ensemble @ torch.from_numpy(biases).to(features)

    def predict(self, queries: Tensor) -> Tensor:
        return self.settings.length * queries @ self.weight.T + self.bias
