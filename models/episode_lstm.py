"""The "LSTM (RGB) w/o mem" baseline (Zhu and Yang 2018, section 5.3): a new LSTM for each episode."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.bank import Bank
from models.episodic import Episodes, EpisodicMethod
from models.pooling import resample, unit
from models.registry import register
from models.settings import searched, setting

FRAMES = 10


@dataclass(frozen=True)
class EpisodeLstmSettings:
    hidden: int = setting(32, "LSTM width.", ge=1, le=8192)
    iterations: int = setting(20, "Adam steps on each episode's supports.", ge=1, le=100_000)
    rate: float = searched((0.003, 0.001, 0.01), "Size of those steps.")
    max_episodes: int = setting(500, "Scored on only this many of the shared episodes: it is slow.", ge=2)
    validation_episodes: int = setting(100, "At each of 1 and 5 shots.", ge=1, le=100_000)


@register("lstm-no-memory", "LSTM (RGB) w/o mem", EpisodeLstmSettings, features="rgb")
class EpisodeLstm(EpisodicMethod):
    pairs_per_batch = 200

    def __init__(self, dim: int, settings: EpisodeLstmSettings) -> None:
        super().__init__(dim, settings)
        self.start = nn.LSTM(dim, settings.hidden, batch_first=True)  # every episode begins from a copy

    def embed(self, frames: Tensor, mask: Tensor) -> Tensor:
        return unit(resample(frames, mask, FRAMES))

    def score(self, bank: Bank, episodes: Episodes) -> Tensor:
        support, query = bank[episodes.support], bank[episodes.query]
        centre = support.mean((1, 2), keepdim=True)
        support, query = support - centre, query - centre
        inputs, recurrent, *biases = self.start.parameters()
        head = inputs.new_zeros(self.settings.hidden, episodes.n_way)
        shared = (inputs.T, recurrent.T, torch.add(*biases)[None], head)
        weights = [weight.detach().repeat(len(episodes), 1, 1).requires_grad_() for weight in shared]
        optimizer = torch.optim.Adam(weights, self.settings.rate, fused=True)
        targets = episodes.support_labels.repeat(len(episodes))
        with torch.enable_grad():
            for _ in range(self.settings.iterations):
                optimizer.zero_grad()
                F.cross_entropy(_logits(support, *weights).flatten(0, 1), targets, reduction="sum").backward()
                optimizer.step()
        return _logits(query, *weights).detach()


def _logits(videos: Tensor, inputs: Tensor, recurrent: Tensor, bias: Tensor, head: Tensor) -> Tensor:
    """An LSTM with its own weights in each episode, its states averaged over time."""
    driven = (videos.flatten(1, 2) @ inputs + bias).unflatten(1, videos.shape[1:3])
    state = cell = total = videos.new_zeros(*videos.shape[:2], recurrent.shape[1])
    for frame in driven.unbind(2):
        enter, forget, candidate, leave = (frame + state @ recurrent).chunk(4, -1)
        cell = forget.sigmoid() * cell + enter.sigmoid() * candidate.tanh()
        state = leave.sigmoid() * cell.tanh()
        total = total + state
    return total / videos.shape[2] @ head
