"""From the chances at each step to stretches of one class."""

from itertools import pairwise

import numpy as np

from pipeline.locating.tracks import Track

REACH = 2  # steps on each side of a border that are compared
NOVELTY_RANGE = (0.5, 8.0)


def novelty(track: Track) -> np.ndarray:
    """How much the features change as each step begins, where 1 is usual. It pins down what windows blur."""
    changes = []
    for rows in track.rows.values():
        padded = np.pad(rows.mean(1, dtype=np.float32), ((REACH, REACH), (0, 0)), "edge")
        sums = np.lib.stride_tricks.sliding_window_view(padded, REACH, axis=0).sum(-1)
        directions = sums / (np.linalg.norm(sums, axis=1, keepdims=True) + 1e-12)
        change = np.square(directions[REACH:-1] - directions[: -REACH - 1]).sum(1) + 1e-4
        changes.append(change / np.median(change))
    return np.mean(changes, 0).clip(*NOVELTY_RANGE)


def best_path(scores: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """The state at each step that gains most of `scores` (steps, states), less `costs[t]` for a change at t.

    This is Viterbi's algorithm, for a chain in which all changes of state are alike.
    """
    stays = np.ones(scores.shape, bool)
    leaders = np.zeros(len(scores), int)
    totals = scores[0].astype(float)
    for step in range(1, len(scores)):
        leaders[step] = leader = totals.argmax()
        changed = totals[leader] - costs[step]
        stays[step] = totals >= changed
        totals = np.maximum(totals, changed) + scores[step]
    path, state = np.empty(len(scores), int), totals.argmax()
    for step in range(len(scores) - 1, -1, -1):
        path[step] = state
        state = state if stays[step, state] else leaders[step]
    return path


def runs(path: np.ndarray) -> list[tuple[int, int, int]]:
    """The first step, the step after the last, and the state of each unbroken run."""
    borders = [0, *(np.flatnonzero(np.diff(path)) + 1).tolist(), len(path)]
    return [(first, stop, int(path[first])) for first, stop in pairwise(borders)]
