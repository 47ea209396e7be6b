"""How often new clips will be labelled rightly, judged from the examples alone."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from models.head.streams import softmax
from models.head.validation import HeldOut

Z = 1.96
DOUBT = 0.75  # an example is doubtful when another class is at least this likely


@dataclass(frozen=True)
class Estimate:
    accuracy: float  # from 0 to 1; every class counts the same
    low: float  # of a 95% interval
    high: float
    tried: int  # examples
    held_out: np.ndarray  # the class that each example got with its group held out; -1 if it was not tried
    confused: list[tuple[int, int, int]]  # true class, class given, how often; the commonest first
    doubtful: list[tuple[int, int, float]]  # example, the likelier class, its probability; the surest first
    copies: list[list[int]]  # examples that look like copies of one another, and so were held out together


def estimate(held: HeldOut, sharpness: float, classes: np.ndarray, copies: np.ndarray) -> Estimate | None:
    """`classes` gives the caller's number for each of `held`'s. None if there is nothing to go by."""
    if not len(held.rows) or len(classes) < 2:
        return None
    probabilities = softmax(sharpness * held.logits)
    given, sure = probabilities.argmax(1), probabilities.max(1)
    sources = np.bincount(held.labels, held.weights)
    tried = sources[sources > 0]
    accuracy = float(np.average(given == held.labels, weights=held.weights / sources[held.labels]))
    # A mean over classes is as noisy as one over this many independent clips.
    low, high = _interval(accuracy, len(tried) ** 2 / (1 / tried).sum())
    high = 1 - (1 - high) * held.seen  # the head has more examples than any fold had
    wrong = np.flatnonzero(given != held.labels)
    pairs = Counter((int(classes[held.labels[row]]), int(classes[given[row]])) for row in wrong)
    held_out = np.full(len(copies), -1)
    held_out[held.rows] = classes[given]
    return Estimate(
        accuracy,
        low,
        high,
        len(held.rows),
        held_out,
        [(*pair, count) for pair, count in pairs.most_common()],
        [
            (int(held.rows[row]), int(classes[given[row]]), float(sure[row]))
            for row in wrong[np.argsort(-sure[wrong], kind="stable")]
            if sure[row] >= DOUBT
        ],
        sets_of(copies),
    )


def sets_of(copies: np.ndarray) -> list[list[int]]:
    return [np.flatnonzero(copies == number).tolist() for number in np.flatnonzero(np.bincount(copies) > 1)]


def _interval(share: float, count: float) -> tuple[float, float]:
    """Wilson's, with the continuity correction."""
    ends = np.clip([share - 0.5 / count, share + 0.5 / count], 0, 1)
    half = Z * np.sqrt(ends * (1 - ends) / count + Z**2 / (4 * count**2))
    low, high = (ends + Z**2 / (2 * count) + [-1, 1] * half) / (1 + Z**2 / count)
    return float(np.clip(low, 0, share)), float(np.clip(high, share, 1))
