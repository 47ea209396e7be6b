"""This project's own method, as the tables score it: the head that labels users' videos (docs/method.md)."""

import numpy as np
import torch
from torch import Tensor

from models.bank import Bank, dot
from models.episodic import Episodes, EpisodicMethod
from models.head.scoring import Scorer
from models.head.streams import View, pool, views_of
from models.registry import register


@register("best-no-names", "Best, without names")
class BestWithoutNames(EpisodicMethod):
    pairs_per_batch = 50_000

    def embed(self, frames: Tensor, mask: Tensor) -> dict[str, Tensor]:
        streams = self.streams
        lengths, fields = mask.sum(1), {}
        for length in lengths.unique():
            alike = lengths == length
            rows = frames[alike][mask[alike]].view(-1, int(length), frames.shape[-1]).cpu()
            parts = zip(streams, rows.split(list(streams.values()), -1), strict=True)
            views = views_of({stream: pool(stream, part.numpy()) for stream, part in parts})
            self._views: list[View] = list(views)
            for view, vectors in views.items():
                if _field(view.name) not in fields:
                    fields[_field(view.name)] = frames.new_empty(len(frames), vectors.shape[1])
                fields[_field(view.name)][alike] = torch.from_numpy(vectors).to(frames)
        return fields

    def score(self, bank: Bank, episodes: Episodes) -> Tensor:
        videos, n = torch.cat([episodes.support, episodes.query], 1), episodes.support.shape[1]
        views = {view: _coordinates(bank, videos, _field(view.name)) for view in self._views}
        named = self._named(bank, episodes, videos)
        supports = {view: vectors[:, :n] for view, vectors in views.items()}
        scorer = Scorer(supports, episodes.one_hot.cpu().numpy(), named[:, :n])
        queries = scorer.space.place({view: vectors[:, n:] for view, vectors in views.items()})
        centres, own = scorer.settle(queries, named[:, n:]) if self.transductive else (scorer.centres, 0.0)
        logits = scorer.logits(scorer.distances(queries, centres, own), named[:, n:], centres)
        return torch.from_numpy(logits).to(videos.device, torch.float32)

    def _named(self, bank: Bank, episodes: Episodes, videos: Tensor) -> np.ndarray:
        """(episodes, videos, way): cosines to the classes' names."""
        if not (self.uses_names and bank.names and episodes.classes is not None):
            return np.zeros((*videos.shape, episodes.n_way), np.float32)
        cosines = torch.stack([bank.fields[_field(stream)] @ rows.T for stream, rows in bank.names.items()])
        return cosines.mean(0)[videos[:, :, None], episodes.classes[:, None]].cpu().numpy()


@register("best", "Best")
class Best(BestWithoutNames):
    uses_names = True


@register("best-transductive", "Best, with the pile", transductive=True)
class TransductiveBest(Best):
    pass


def _field(view: str) -> str:
    return f"view {view}"


def _coordinates(bank: Bank, videos: Tensor, field: str) -> np.ndarray:
    """An episode's videos in as few dimensions as there are videos, with every inner product kept."""
    if 2 * videos.shape[1] >= bank.fields[field].shape[1]:
        return bank.take(field, videos).cpu().numpy()
    products = bank.compare(videos, videos, dot, field, field).cpu().double()
    products.diagonal(0, 1, 2).add_(1e-4)  # rounding must not make it indefinite
    return torch.linalg.cholesky(products).float().numpy()
