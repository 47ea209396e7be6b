"""From the chances at each step to stretches of one class."""

from itertools import pairwise

import numpy as np

from models.head.streams import MOTION
from pipeline.locating.tracks import Track

REACH = 2  # steps on each side of a border that are compared
FAINT = 1e-3  # of the features' own size: less change is noise, even in a recording that has no other
SUDDEN = 1.5  # no window reaches across a peak of novelty this high
PLACES = 4  # for a window, within its own width


def novelty(track: Track) -> np.ndarray:
    """How much the features change as each step begins, where 1 is usual. It pins down what windows blur."""
    changes = []
    for name, rows in track.rows.items():
        # To and fro is one kind of motion.
        means = (abs(rows) if name == MOTION else rows).mean(1, dtype=np.float32)
        padded = np.pad(means, ((REACH, REACH), (0, 0)), "edge")
        sides = np.lib.stride_tricks.sliding_window_view(padded, REACH, axis=0).mean(-1)
        change = np.square(sides[REACH:-1] - sides[: -REACH - 1]).sum(1)
        change += FAINT * np.square(means).sum(1).mean() + 1e-12
        changes.append(change / np.median(change))
    return np.mean(changes, 0)


def windows_around(novel: np.ndarray, width: int) -> np.ndarray:
    """(steps, 2): the width and first step of each step's window, which stops short at a sudden change."""
    steps, reach, hop = np.arange(len(novel)), max(REACH, width // 2), max(1, width // PLACES)
    nearby = np.lib.stride_tricks.sliding_window_view(np.pad(novel, reach), 2 * reach + 1)
    is_peak = (novel > SUDDEN) & (nearby.argmax(1) == reach)
    borders = np.r_[0, steps[is_peak & (steps >= REACH) & (steps <= len(novel) - REACH)], len(novel)]
    piece = np.searchsorted(borders, steps, side="right") - 1
    first, stop = borders[piece], borders[piece + 1]
    widths = np.minimum(width, stop - first)
    return np.column_stack(
        [widths, ((steps - widths // 2 + hop // 2) // hop * hop).clip(first, stop - widths)]
    )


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
