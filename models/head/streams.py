"""From a stream's rows to one vector a clip, and the views of that vector which the head weighs apart."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

MOTION = "motion"
CAMERA = 2  # numbers at the end of each half of a motion row
FOCUS = 6.0  # how strongly a clip's typical frames outweigh its odd ones
STILL = 0.1  # a motion vector this short is mostly noise


@dataclass(frozen=True)
class View:
    name: str
    spread: float  # between classes, at which half of their difference is expected to be noise
    breadth: float = 1.0  # a view that varies along few directions gives less evidence
    shows_scene: bool = False


Views = dict[View, np.ndarray]  # each (..., clips, width)


def pool(stream: str, rows: np.ndarray) -> np.ndarray:
    """(..., rows, dim) of a clip or a window, to (..., width)."""
    rows = np.asarray(rows, np.float32)
    return _pool_motion(rows) if stream == MOTION else _pool_frames(rows)


def views_of(pooled: Mapping[str, np.ndarray]) -> Views:
    views = {}
    for stream, vectors in pooled.items():
        vectors = np.asarray(vectors, np.float32)
        if stream == MOTION:
            camera, block = 2 * CAMERA, (vectors.shape[-1] - 2 * CAMERA) // 4
            views[View(stream, 0.15)] = vectors[..., : 3 * block]
            views[View(f"{stream}: direction", 0.4, breadth=0.1)] = vectors[..., 3 * block : -camera]
            views[View(f"{stream}: camera", 0.6, breadth=0.05)] = vectors[..., -camera:]
        else:
            views[View(stream, 0.6, shows_scene=True)] = appearance(vectors)
            views[View(f"{stream}: change", 1.3)] = vectors[..., vectors.shape[-1] // 2 :]
    return views


def appearance(pooled: np.ndarray) -> np.ndarray:
    """The half of a pooled vector that lies in the backbone's own space, where class names lie too."""
    return pooled[..., : pooled.shape[-1] // 2]


def take(views: Views, clips: np.ndarray | slice) -> Views:
    return {view: vectors[clips] for view, vectors in views.items()}


def squared_norms(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("...d,...d->...", vectors, vectors)


def softmax(logits: np.ndarray) -> np.ndarray:
    """Over the last axis. SciPy's would add its import to every rerun."""
    odds = np.exp(logits - logits.max(-1, keepdims=True))
    return odds / odds.sum(-1, keepdims=True)


def _pool_frames(rows: np.ndarray) -> np.ndarray:
    """What the frames show, and which channels vary among them."""
    if (rectified := rows.min((-2, -1), keepdims=True) >= 0).any():
        rows = np.where(rectified, np.sqrt(abs(rows)), rows)  # so that no few channels dominate
    directions = _standardized(rows)
    # A frame unlike the rest of its clip, such as a title or a cutaway, counts for less.
    weights = softmax(FOCUS * directions.mean(-2, keepdims=True) @ directions.mT)
    change = np.sqrt(weights @ np.square(rows - weights @ rows))
    floor = 1e-3 * np.sqrt(weights @ squared_norms(rows)[..., None])  # rounding is not change
    halves = _standardized(weights @ directions), _standardized(change, floor)
    return np.concatenate(halves, -1)[..., 0, :]


def _pool_motion(rows: np.ndarray) -> np.ndarray:
    """Three blocks that a mirror leaves alone, the one that it negates, and the camera."""
    kept, negated = np.split(rows, 2, -1)
    camera = np.concatenate([kept[..., -CAMERA:], negated[..., -CAMERA:]], -1).mean(-2)
    kept, negated = kept[..., :-CAMERA], negated[..., :-CAMERA]
    symmetric = np.concatenate([kept.mean(-2), kept.std(-2), negated.std(-2)], -1)
    length = np.sqrt(squared_norms(symmetric)[..., None] + STILL**2)
    return np.concatenate([symmetric / length, negated.mean(-2) / length, camera], -1)


def _standardized(vectors: np.ndarray, floor: np.ndarray | float = 0.0) -> np.ndarray:
    """Inner products of these are correlations, which centres features with no training set."""
    centred = vectors - vectors.mean(-1, keepdims=True)
    return centred / (np.sqrt(squared_norms(centred))[..., None] + floor + 1e-20)
