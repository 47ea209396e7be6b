"""Matching Networks with fully conditional embeddings (Vinyals et al. 2016, appendix A).

The LSTMs are narrower than the features, and a linear map that starts at zero adds their output
back. So training starts from cosine attention rather than from noise.
"""

import math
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


@dataclass(frozen=True)
class MatchingNetSettings(StandardizingSettings):
    hidden: int = setting(128, "Width of the context LSTMs.", ge=1, le=8192)
    channel_gains: bool = setting(
        True, "Learn a weight for each channel, shared by all episodes.", released=False
    )
    reads: int = setting(3, "Attention steps of the query's LSTM.", ge=1, le=100)
    sharpness: float = searched((20, 10, 40), "Starting scale of cosines before the softmax.")


@register("matching-net", "MatchingNet", MatchingNetSettings)
class MatchingNet(EpisodicMethod):
    pairs_per_batch = 2_000

    def __init__(self, dim: int, settings: MatchingNetSettings) -> None:
        super().__init__(dim, settings)
        hidden = settings.hidden
        self.standardize = Standardizer(dim, settings)
        self.gains = ChannelGains(dim) if settings.channel_gains else nn.Identity()
        self.narrow = nn.Linear(dim, hidden)
        self.support_lstm = nn.LSTM(hidden, hidden, batch_first=True, bidirectional=True)
        self.query_lstm = nn.LSTMCell(2 * hidden, hidden)
        self.widen_support = nn.Linear(hidden, dim, bias=False)
        self.widen_query = nn.Linear(hidden, dim, bias=False)
        self.log_sharpness = nn.Parameter(torch.tensor(math.log(settings.sharpness)))
        nn.init.normal_(self.narrow.weight, std=0.5)
        nn.init.zeros_(self.widen_support.weight)
        nn.init.zeros_(self.widen_query.weight)

    def observe(self, batches: Iterable[tuple[Tensor, Tensor]]) -> None:
        self.standardize.observe(batches)

    def embed(self, frames: Tensor, mask: Tensor) -> dict[str, Tensor]:
        x = unit(self.gains(mean_pool(self.standardize(frames), mask)))
        return {VECTOR: x, "narrow": self.narrow(x)}

    def score(self, bank: Bank, episodes: Episodes) -> Tensor:
        sharpness, gain = self.log_sharpness.exp(), self.settings.hidden**-0.5
        narrow_support = bank.take("narrow", episodes.support)
        context = torch.add(*self.support_lstm(narrow_support)[0].chunk(2, -1))  # forward + backward
        support = unit(bank[episodes.support] + self.widen_support(gain * context))  # g(x_i, S)

        plain, narrow_query = bank[episodes.query], bank.take("narrow", episodes.query)
        logits, state = sharpness * plain @ support.mT, None
        for _ in range(self.settings.reads):  # f(x, S), by the attention LSTM
            read = logits.softmax(-1) @ (narrow_support + context)
            state = self.query_lstm(torch.cat([narrow_query, read], -1).flatten(0, 1), state)
            query = unit(plain + self.widen_query(gain * state[0]).view_as(plain))
            logits = sharpness * query @ support.mT
        return (logits.softmax(-1) @ episodes.one_hot).clamp_min(1e-30).log()
