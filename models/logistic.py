"""Multinomial logistic regression, fitted to each episode's supports.

On a fine-tuned backbone it is also the new last layer of "RGB w/o mem" and "Flow w/o mem".
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from models.bank import Bank
from models.episodic import Episodes, EpisodicMethod
from models.kernels import centred_products
from models.pooling import mean_pool, unit
from models.registry import register
from models.settings import searched, setting


@dataclass(frozen=True)
class LogisticSettings:
    c: float = searched((10, 0.1, 1, 100), "Inverse strength of the L2 penalty.")
    iterations: int = setting(100, "Accelerated gradient steps.", ge=1, le=100_000)


@register("logistic-regression", "Logistic regression", LogisticSettings)
@register("rgb-no-memory", "RGB w/o mem", LogisticSettings, features="rgb")
@register("flow-no-memory", "Flow w/o mem", LogisticSettings, features="flow")
class LogisticRegression(EpisodicMethod):
    pairs_per_batch = 25_000

    def embed(self, frames: Tensor, mask: Tensor) -> Tensor:
        return unit(mean_pool(frames, mask))

    def score(self, bank: Bank, episodes: Episodes) -> Tensor:
        """Nesterov's method on Σ cross-entropy + ‖W‖² / 2C, with W = alpha @ supports."""
        among, to_supports = centred_products(bank, episodes)
        targets, penalty = episodes.one_hot.T, 1 / self.settings.c  # (way, supports)
        curvature = torch.linalg.matrix_norm(among @ among, keepdim=True).sqrt() / 2 + penalty
        root = (curvature / penalty).sqrt()
        momentum = (root - 1) / (root + 1)
        alpha = ahead = among.new_zeros(len(episodes), *targets.shape)
        bias = bias_ahead = among.new_zeros(len(episodes), episodes.n_way, 1)
        for _ in range(self.settings.iterations):
            error = torch.baddbmm(bias_ahead, ahead, among).softmax(1) - targets
            next_alpha = ahead - error.add(ahead, alpha=penalty) / curvature
            next_bias = bias_ahead - error.mean(2, keepdim=True)
            ahead, bias_ahead = next_alpha.lerp(alpha, -momentum), next_bias.lerp(bias, -momentum)
            alpha, bias = next_alpha, next_bias
        return to_supports @ alpha.mT + bias.mT
