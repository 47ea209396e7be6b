"""LSTM-emb (Zhu and Yang 2018, section 5.3): CMN with an LSTM in place of the multi-saliency embedding.

The LSTM's last state is added to the mean frame, through a map that starts at zero. Alone, a
random LSTM would throw away what the backbone knows, and be a weaker baseline.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from models.memory_network import MemoryNetwork, MemorySettings
from models.pooling import mean_pool
from models.registry import register
from models.settings import setting


@dataclass(frozen=True)
class LstmEmbeddingSettings(MemorySettings):
    hidden: int = setting(256, "LSTM width.", ge=1, le=8192)


@register("lstm-emb", "LSTM-emb", LstmEmbeddingSettings)
class LstmEmbedding(MemoryNetwork):
    def __init__(self, dim: int, settings: LstmEmbeddingSettings) -> None:
        super().__init__(dim, settings, shares=[1.0])
        self.lstm = nn.LSTM(dim, settings.hidden, batch_first=True)
        self.widen = nn.Linear(settings.hidden, dim, bias=False)
        nn.init.zeros_(self.widen.weight)

    def describe(self, frames: Tensor, mask: Tensor) -> Tensor:
        frames = self.standardize(frames)
        last = self.lstm(frames)[0][torch.arange(len(frames), device=frames.device), mask.sum(1) - 1]
        return (mean_pool(frames, mask) + self.widen(last))[:, None]
