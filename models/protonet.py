"""Prototypical Networks (Snell, Swersky and Zemel 2017), on frozen features."""

import torch
from torch import Tensor

from models.bank import Bank
from models.episodic import Episodes, EpisodicMethod
from models.pooling import mean_pool
from models.registry import register


@register("protonet", "ProtoNet")
class ProtoNet(EpisodicMethod):
    pairs_per_batch = 1_000_000

    def embed(self, frames: Tensor, mask: Tensor) -> Tensor:
        return mean_pool(frames, mask)

    def score(self, bank: Bank, episodes: Episodes) -> Tensor:
        """−‖q − p‖² is 2 q·p − ‖p‖² up to a constant, and both terms are means of inner products."""
        to_prototypes = episodes.class_mean(bank.compare(episodes.query, episodes.support))
        members = [episodes.support[:, episodes.support_labels == label] for label in range(episodes.n_way)]
        squared_norms = [bank.compare_classmates(videos, videos).mean((1, 2)) for videos in members]
        return 2 * to_prototypes - torch.stack(squared_norms, 1)[:, None]
