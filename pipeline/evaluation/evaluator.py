"""Score an episodic method on drawn episodes."""

import numpy as np
import torch
from torch import Tensor, nn

from features.errors import UserError
from models.bank import Bank
from models.episodic import Episodes, EpisodicMethod
from pipeline.evaluation.clips import Clips
from pipeline.evaluation.sampling import Drawn


@torch.no_grad()
def embed_clips(method: EpisodicMethod, clips: Clips, device: str, n_episodes: int = 0) -> Bank:
    method.eval()
    method.streams = clips.streams or {"": clips.dim}
    fields: dict[str, Tensor] = {}
    start = 0
    for frames, mask in clips.batches(device):
        for name, values in Bank(method.embed(frames, mask)).fields.items():
            if name not in fields:
                fields[name] = values.new_empty(len(clips), *values.shape[1:])
            fields[name][start : start + len(frames)] = values
        start += len(frames)
    bank = Bank(fields, n_episodes, torch.from_numpy(clips.classes).to(device) if n_episodes else None)
    if method.uses_names:
        bank.names = {
            name: torch.tensor(rows).to(device).float() for name, rows in clips.name_vectors.items()
        }
    return bank


def to_episodes(drawn: Drawn, device: str) -> Episodes:
    arrays = (drawn.support, drawn.support_labels, drawn.query, drawn.classes)
    return Episodes(*(torch.from_numpy(array) for array in arrays if array is not None)).to(device)


@torch.no_grad()
def score_episodes(method: EpisodicMethod, bank: Bank, episodes: Episodes) -> Tensor:
    """(episodes, queries, way), in batches of the size that the method asks for."""
    n_supports = episodes.support.shape[1]
    rows = max(1, method.pairs_per_batch // (n_supports * episodes.query.shape[1]))
    batches = [episodes[start : start + rows] for start in range(0, len(episodes), rows)]
    way = episodes.n_way
    return torch.cat(
        [checked(method, "score", method.score(bank, batch), (*batch.query.shape, way)) for batch in batches]
    )


def is_correct(method: EpisodicMethod, bank: Bank, drawn: Drawn, device: str) -> np.ndarray:
    predictions = score_episodes(method, bank, to_episodes(drawn, device)).argmax(-1)
    return predictions.cpu().numpy() == drawn.answers


def checked(method: nn.Module, function: str, scores: Tensor, shape: tuple[int, ...]) -> Tensor:
    source = f"{type(method).__name__}.{function}"
    if not isinstance(scores, Tensor) or scores.shape != shape:
        found = tuple(scores.shape) if isinstance(scores, Tensor) else type(scores).__name__
        raise UserError(f"{source} must give a tensor of shape {shape}, and gave {found}.")
    if scores.isnan().any():
        raise UserError(
            f"{source} gave NaN scores. Look for a division by zero, or a root or logarithm of a negative "
            "feature; if it is trained, lower its learning_rate."
        )
    return scores
