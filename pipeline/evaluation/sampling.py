"""Draw episodes, all at once. Fewer episodes are always the first rows of more."""

import math
from typing import NamedTuple

import numpy as np

from features.manifest import PARTS


class Drawn(NamedTuple):
    support: np.ndarray  # (episodes, shot × way): one video of each label, then a second of each, …
    support_labels: np.ndarray  # (shot × way,)
    query: np.ndarray  # (episodes, queries)
    answers: np.ndarray  # (episodes, queries)


def shortfall(sizes: np.ndarray, way: int, shot: int) -> str:
    """Why classes of these sizes cannot supply an episode, or "" if they can."""
    enough = int((sizes > shot).sum())
    if enough >= way:
        return ""
    if len(sizes) < way:
        return f"{way}-way needs {way} classes, and there are {len(sizes)}"
    return f"{way}-way {shot}-shot needs {way} classes of {shot + 1} or more, and there are {enough}"


def shared_episodes(sizes: np.ndarray, part: str, way: int, shot: int, count: int, seed: int) -> Drawn:
    """The episodes that every method is scored on."""
    return draw(sizes, way, shot, count, np.random.default_rng([seed, PARTS.index(part), way, shot]))


def draw(
    sizes: np.ndarray, way: int, shot: int, count: int, rng: np.random.Generator, queries: int = 1
) -> Drawn:
    """Videos are numbered class by class, and `sizes` counts each class."""
    each = shot + math.ceil(queries / way)
    eligible = np.flatnonzero(sizes >= each)
    uniform = rng.random((count, 1 + way + each * way)).T
    classes = eligible[_distinct(uniform[1 : 1 + way], len(eligible))]  # (way, episodes)
    starts = np.cumsum(sizes) - sizes
    videos = starts[classes] + _distinct(uniform[1 + way :].reshape(each, way, count), sizes[classes])
    turns = np.arange(queries)[:, None]
    answers = ((uniform[0] * way).astype(np.int64) + turns) % way
    query = videos[shot + turns // way, answers, np.arange(count)]
    support = np.ascontiguousarray(videos[:shot].reshape(-1, count).T)
    return Drawn(support, np.tile(np.arange(way), shot), query.T.copy(), answers.T.copy())


def _distinct(uniform: np.ndarray, n: int | np.ndarray) -> np.ndarray:
    """Distinct numbers below n along the first axis, in uniformly random order: a Lehmer code, decoded."""
    picks = np.stack([(row * (n - rank)).astype(np.int32) for rank, row in enumerate(uniform)])
    for rank in reversed(range(len(picks) - 1)):
        picks[rank + 1 :] += picks[rank + 1 :] >= picks[rank]
    return picks
