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
