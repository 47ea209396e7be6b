"""MAML (Finn, Abbeel and Levine 2017), second order, on mean-pooled features.

The learner is logits = x A + relu(x W + b) V + c. Gradient steps change A and W only by sums of
support vectors, so each episode keeps a few coefficients rather than its own copy of them.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from models.bank import VECTOR, Bank
from models.channel_gains import ChannelGains
from models.episodic import Episodes, EpisodicMethod
from models.pooling import mean_pool, unit
from models.registry import register
from models.settings import searched, setting
from models.standardizing import Standardizer, StandardizingSettings

# A few inner steps leave the logits small. Unless the outer loss scales them up, it grows W to the same
# end, and W then drowns the features.
CONFIDENCE = 4


@dataclass(frozen=True)
class MamlSettings(StandardizingSettings):
    centring: float = setting(1.0, "Share of the training frames' mean that is taken away.", ge=0)
    train_shot: int = setting(1, "Supports a class in training.", ge=1, le=100)
    channel_gains: bool = setting(
        True, "Learn a weight for each channel, shared by all episodes.", released=False
    )
    hidden: int = setting(64, "Width of the hidden layer.", ge=1, le=8192)
    inner_steps: int = setting(5, "Gradient steps on an episode's supports in training.", ge=1, le=100)
    test_inner_steps: int = setting(10, "The same in evaluation.", ge=1, le=1000)
    inner_rate: float = searched((3, 0.3, 1, 10, 30), "Size of those steps.")


@register("maml", "MAML", MamlSettings)
class Maml(EpisodicMethod):
    pairs_per_batch = 10_000
    centre: Tensor

    def __init__(self, dim: int, settings: MamlSettings) -> None:
        super().__init__(dim, settings)
        self.register_buffer("centre", torch.zeros(dim))
        self.standardize = Standardizer(dim, settings)
        self.gains = ChannelGains(dim) if settings.channel_gains else nn.Identity()
        self.first = nn.Linear(dim, settings.hidden)  # W, b
        # Labels are shuffled, so no start can favour one: A, V and c start every episode at zero.
        nn.init.normal_(self.first.weight, std=0.15 / settings.hidden**0.5)
        nn.init.zeros_(self.first.bias)

    def observe(self, batches: Iterable[tuple[Tensor, Tensor]]) -> None:
        self.centre = unit(self.standardize.observe(batches)).mean(0)

    def embed(self, frames: Tensor, mask: Tensor) -> dict[str, Tensor]:
        x = unit(self.gains(unit(mean_pool(self.standardize(frames), mask)) - self.centre))
        return {VECTOR: x, "hidden": self.first(x)}

    def score(self, bank: Bank, episodes: Episodes) -> Tensor:
        videos = torch.cat([episodes.support, episodes.query], 1)
        n_support, targets = episodes.support.shape[1], episodes.one_hot
        products = bank.compare(videos, episodes.support) + 1  # the 1 stands for the biases b and c
        hidden = bank.take("hidden", videos)  # x W + b
        skip = hidden.new_zeros(*videos.shape, episodes.n_way)  # x A + c
        head = hidden.new_zeros(len(episodes), self.settings.hidden, episodes.n_way)  # V
        rate = self.settings.inner_rate / n_support
        for _ in range(self.settings.inner_steps if self.training else self.settings.test_inner_steps):
            active = hidden[:, :n_support].relu()
            step = rate * ((skip[:, :n_support] + active @ head).softmax(-1) - targets)
            hidden = hidden - products @ ((step @ head.mT) * (active > 0))
            skip = skip - products @ step
            head = head - active.mT @ step
        scale = CONFIDENCE if self.training else 1
        return scale * (skip[:, n_support:] + hidden[:, n_support:].relu() @ head)
