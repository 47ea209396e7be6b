"""Score an episodic method on drawn episodes."""

import numpy as np
import torch
from torch import Tensor

from models.bank import Bank
from models.episodic import Episodes, EpisodicMethod
from pipeline.evaluation.clips import Clips
from pipeline.evaluation.sampling import Drawn


@torch.no_grad()
def embed_clips(method: EpisodicMethod, part: Clips, device: str, n_episodes: int = 0) -> Bank:
    method.eval()
    fields: dict[str, Tensor] = {}
    start = 0
    for frames, mask in part.batches(device):
        for name, values in Bank(method.embed(frames, mask)).fields.items():
            if name not in fields:
                fields[name] = values.new_empty(len(part), *values.shape[1:])
            fields[name][start : start + len(frames)] = values
        start += len(frames)
    return Bank(fields, n_episodes, torch.from_numpy(part.classes).to(device) if n_episodes else None)


def to_episodes(drawn: Drawn, device: str) -> Episodes:
    return Episodes(*map(torch.from_numpy, (drawn.support, drawn.support_labels, drawn.query))).to(device)


@torch.no_grad()
def score_episodes(method: EpisodicMethod, bank: Bank, episodes: Episodes) -> Tensor:
    """(episodes, queries, way), in batches of the size that the method asks for."""
    n_supports = episodes.support.shape[1]
    rows = max(1, method.pairs_per_batch // (n_supports * episodes.query.shape[1]))
    scores = torch.cat(
        [method.score(bank, episodes[start : start + rows]) for start in range(0, len(episodes), rows)]
    )
    expected = (*episodes.query.shape, episodes.n_way)
    if scores.shape != expected or scores.isnan().any():
        raise ValueError(f"{type(method).__name__}.score must give numbers of shape {expected}")
    return scores


def is_correct(method: EpisodicMethod, bank: Bank, drawn: Drawn, device: str) -> np.ndarray:
    predictions = score_episodes(method, bank, to_episodes(drawn, device)).argmax(-1)
    return predictions.cpu().numpy() == drawn.answers
