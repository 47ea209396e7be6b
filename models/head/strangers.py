"""None of these: is a clip as near to its class as held-out examples are to theirs?

With its own class struck out, an example shows what a stranger looks like, so no negatives are needed.
The pile tells how common strangers are.
"""

import numpy as np

from models.head.validation import HeldOut

TAIL = 4.0
GAP = 0.4
WIDTH = 0.12
PRIOR = 4.0
MINGAP = 2.5
PW = 15
USUAL_SHARE = 0.2


def strangeness(distances: np.ndarray, real: np.ndarray) -> np.ndarray:
    """Log distance to the nearest real class, less half of that to all: some clips are far from everything."""
    nearest = np.where(real, distances, np.inf).min(-1)
    return np.log(nearest.clip(0.1)) - np.log(distances.mean(-1).clip(0.1)) / 2


class Gate:
    def __init__(self, held: HeldOut, among_centres: np.ndarray, real: np.ndarray) -> None:
        is_real = real[held.labels]
        self._members = strangeness(held.distances[is_real], real)
        self._weights = held.weights[is_real]
        distances, labels = held.distances, held.labels
        if len(labels) < len(real):
            distances, labels = among_centres, np.arange(len(real))
        own = labels[:, None] == np.arange(len(real))
        usable = (real & ~own).any(1)
        self._strangers = None
        if usable.any():
            distances, own = distances[usable], own[usable]
            others = (distances * ~own).sum(1, keepdims=True) / (len(real) - 1)
            self._strangers = np.median(strangeness(np.where(own, others, distances), real & ~own))

    def evidence(self, pile: np.ndarray) -> tuple[np.ndarray, float]:
        """The likelihood ratio of stranger to member for each clip, and the share of strangers."""
        guess = np.log(2) / 2 if self._strangers is None else self._strangers - GAP
        values, base = np.concatenate([self._members, pile]), self._weights
        member, share = np.zeros(len(pile)), USUAL_SHARE
        middle, width = (np.median(self._members) if len(base) else guess), WIDTH
        for _ in range(20):
            weights = np.concatenate([base, member * min(1, PW / (member.sum() + 1e-9))])
            robust = weights * (TAIL + 1) / (TAIL + np.square((values - middle) / width))
            middle = (robust @ values + guess) / (robust.sum() + 1)
            width = np.sqrt(
                (robust @ np.square(values - middle) + PRIOR * WIDTH**2) / (weights.sum() + PRIOR)
            )
            far = max(MINGAP * width + middle, guess + GAP)
            members = (1 + np.square((pile - middle) / width) / TAIL) ** (-(TAIL + 1) / 2)
            ratio = np.exp(-np.square(np.minimum(pile - far, 0) / width) / 2) / members
            member = (1 - share) / (1 - share + share * ratio)
            share = ((1 - member).sum() + 2 * USUAL_SHARE) / (len(pile) + 2)
        self.debug = guess, middle, width, far, share
        return ratio, share
