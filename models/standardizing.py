"""Frames brought to one scale, so that a trained method's start and learning rate suit any backbone."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from models.pooling import mean_pool, unit
from models.settings import Training, searched, setting


@dataclass(frozen=True)
class StandardizingSettings(Training):
    standardize: bool = setting(True, "Give frames one length, then centre and scale them.", released=False)
    centring: float = searched((1, 0), "Share of the training frames' mean that is taken away.", ge=0)


class Standardizer(nn.Module):
    """Afterwards a channel varies by about 1 between the training frames."""

    centre: Tensor
    spread: Tensor

    def __init__(self, dim: int, settings: StandardizingSettings) -> None:
        super().__init__()
        self.is_on, self.centring = settings.standardize, settings.centring
        if self.is_on:
            self.register_buffer("centre", torch.zeros(dim))
            self.register_buffer("spread", torch.tensor(dim**-0.5))

    def observe(self, batches: Iterable[tuple[Tensor, Tensor]]) -> Tensor:
        """Also gives each video's standardised mean frame."""
        means = torch.cat(
            [mean_pool(unit(frames) if self.is_on else frames, mask) for frames, mask in batches]
        )
        if not self.is_on:
            return means
        centre = means.mean(0)
        self.centre = self.centring * centre
        self.spread = ((1 - centre @ centre).clamp_min(1e-6) / len(centre)).sqrt()  # frames have length 1
        return (means - self.centre) / self.spread

    def forward(self, frames: Tensor) -> Tensor:
        if not self.is_on:
            return frames
        lengths = frames.norm(dim=-1, keepdim=True).clamp_min(1e-12)
        return torch.addcdiv(-self.centre / self.spread, frames, lengths * self.spread)
