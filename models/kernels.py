"""A linear model fitted to a few supports is a weighted sum of them, so inner products are all it needs."""

import torch
from torch import Tensor

from models.bank import Bank
from models.episodic import Episodes


def centred(among_supports: Tensor, to_supports: Tensor) -> tuple[Tensor, Tensor]:
    """Inner products (episodes, s, s) and (episodes, q, s), as if the supports' mean were the origin."""
    column_means = among_supports.mean(1, keepdim=True)
    among, to = (kernel - column_means for kernel in (among_supports, to_supports))
    return among - among.mean(2, keepdim=True), to - to.mean(2, keepdim=True)


def centred_products(bank: Bank, episodes: Episodes) -> tuple[Tensor, Tensor]:
    products = bank.compare(torch.cat([episodes.support, episodes.query], 1), episodes.support)
    among, to = products.split([episodes.support.shape[1], episodes.query.shape[1]], 1)
    return centred(among, to)


def episode_cosines(bank: Bank, episodes: Episodes) -> Tensor:
    """(episodes, videos, videos), supports first, about the mean of all the episode's videos."""
    videos = torch.cat([episodes.support, episodes.query], 1)
    products = bank.compare(videos, videos)
    products = products - products.mean(1, keepdim=True)
    products = products - products.mean(2, keepdim=True)
    norms = products.diagonal(0, 1, 2).clamp_min(1e-12).sqrt()
    return products / (norms[:, :, None] * norms[:, None])


def class_centres(episodes: Episodes, assigned: Tensor) -> Tensor:
    """Each class's mean as weights on the videos, given the queries' shares (episodes, way, queries)."""
    weights = torch.cat([episodes.one_hot.T.expand(len(episodes), -1, -1), assigned], 2)
    return weights / weights.sum(2, keepdim=True)


def closeness(centres: Tensor, cosines: Tensor, n_queries: int) -> Tensor:
    """(episodes, way, queries): 1 − ‖query − centre‖²."""
    to_videos = centres @ cosines
    return 2 * to_videos[..., -n_queries:] - (to_videos * centres).sum(2, keepdim=True)
