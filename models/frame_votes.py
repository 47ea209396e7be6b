"""Three votes on a similarity of frames. Classifiers saved by release 0.1.0 call this method `best`."""

from dataclasses import dataclass

import torch
from torch import Tensor

from models.bank import VECTOR, Bank, dot
from models.episodic import Episodes, EpisodicMethod
from models.kernels import centred
from models.pooling import resample, unit
from models.registry import register
from models.settings import setting

FRAMES = 10


@dataclass(frozen=True)
class FrameVotesSettings:
    focus: float = setting(6.0, "How strongly a video's typical frames outweigh its odd ones.", ge=0, le=50)
    appearance: float = setting(0.4, "Share of the similarity that compares mean frames.", ge=0)
    matching: float = setting(0.4, "Share that matches frame to frame.", ge=0)
    change: float = setting(0.2, "Share that compares how features vary over time.", ge=0)
    ridge: float = setting(0.3, "Penalty of the regression, relative to the supports' spread.", gt=0)
    nearest: float = setting(6.0, "Weight of the nearest support's vote.", ge=0)


def weighted_chamfer(left: Tensor, right: Tensor) -> Tensor:
    """Best frame matches both ways. A frame's last entry is its weight."""
    cosines = dot(left[..., :-1], right[..., :-1])  # (episodes, a, b, frames, frames)
    forward = (cosines.amax(-1) * left[:, :, None, :, -1]).sum(-1)
    backward = (cosines.amax(-2) * right[:, None, :, :, -1]).sum(-1)
    return (forward + backward) / 2


@register("frame-votes", "Frame votes", FrameVotesSettings)
class FrameVotes(EpisodicMethod):
    def embed(self, frames: Tensor, mask: Tensor) -> dict[str, Tensor]:
        damped = frames.sign() * frames.abs().sqrt()  # no few channels dominate
        directions = _standardize(damped)
        # A frame unlike the rest of its video, such as a title or a cutaway, counts for less.
        typicality = directions @ (mask[:, None] / mask.sum(1)[:, None, None] @ directions).mT
        weights = (self.settings.focus * typicality).masked_fill(~mask[..., None], -torch.inf).softmax(1)
        appearance = unit((weights * directions).sum(1))
        deviations = damped - (weights * damped).sum(1, keepdim=True)
        change = _standardize((weights * deviations.square()).sum(1).sqrt())  # which channels move
        shares = self.settings.appearance**0.5, self.settings.change**0.5
        kept_weights = resample(weights, mask, FRAMES)
        return {
            VECTOR: torch.cat([shares[0] * appearance, shares[1] * change], -1),
            "frames": torch.cat(
                [resample(directions, mask, FRAMES), kept_weights / kept_weights.sum(1, True)], -1
            ),
        }

    def score(self, bank: Bank, episodes: Episodes) -> Tensor:
        """Three votes on one similarity: ridge regression, the class mean and the nearest support."""
        settings, members = self.settings, episodes.one_hot
        videos = torch.cat([episodes.support, episodes.query], 1)
        matches = bank.compare(videos, episodes.support, weighted_chamfer, "frames", "frames")
        similarity = bank.compare(videos, episodes.support) + settings.matching * matches
        among, to_supports = similarity.split([len(members), episodes.query.shape[1]], 1)

        centred_among, centred_to = centred(among, to_supports)
        spread = centred_among.diagonal(0, 1, 2).mean(1).clamp_min(1e-6)[:, None, None]
        balance = members @ members.sum(0) / members.sum(0).mean()  # a class weighs the same at any size
        system = centred_among + settings.ridge * spread * balance.diag()
        ridge = centred_to @ torch.linalg.solve(system, members.expand(len(episodes), -1, -1))
        mean_norms = (members.T @ among @ members).diagonal(0, 1, 2).clamp_min(1e-12).sqrt()
        to_means = to_supports @ members / mean_norms[:, None]
        return ridge + to_means / spread + settings.nearest * episodes.class_max(to_supports)


def _standardize(vectors: Tensor) -> Tensor:
    """Inner products of these are correlations, which centres features with no training set."""
    return unit(vectors - vectors.mean(-1, keepdim=True))
