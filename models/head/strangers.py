"""None of these: is a clip as near to its class as held-out examples are to theirs?

With its own class struck out, an example shows what a stranger looks like, so no negatives are needed.
The pile tells how common strangers are.
"""

from typing import NamedTuple

import numpy as np

from models.head.streams import squared_norms
from models.head.validation import HeldOut

GAP, WIDTH = 0.4, 0.15  # the usual strangeness of a stranger over a member's, and the deviation of each
TAIL = 4.0  # Student's degrees of freedom
PILE_WORTH = 10.0  # examples, in fitting each of the two curves
USUAL_SHARE = 0.04  # of strangers, before the pile has been seen; with one class it is a half
ODD_MEMBERS = 0.04  # the least share of a class that looks strange
NEIGHBOURS, BLOCK = 3, 512


class Curve(NamedTuple):
    middle: float
    width: float = WIDTH

    def density(self, values: np.ndarray) -> np.ndarray:
        return self._closeness(values) ** ((TAIL + 1) / 2) / self.width

    def refitted(self, guess: float, examples: Sample, pile: Sample) -> Curve:
        """One step of EM, in which `guess` and the usual width count as a few examples."""
        values = np.concatenate([examples.values, pile.values])
        say = min(1, PILE_WORTH / (pile.weights.sum() + 1e-9))
        weights = np.concatenate([examples.weights, say * pile.weights])
        robust = weights * self._closeness(values) * (TAIL + 1) / TAIL
        middle = (robust @ values + guess) / (robust.sum() + 1)
        return Curve(middle, ((robust @ (values - middle) ** 2 + 4 * WIDTH**2) / (weights.sum() + 4)) ** 0.5)

    def _closeness(self, values: np.ndarray) -> np.ndarray:
        return 1 / (1 + np.square((values - self.middle) / self.width) / TAIL)


class Sample(NamedTuple):
    values: np.ndarray
    weights: np.ndarray


class Gate:
    """Distances are (clips, classes), in `Scorer.unit`. `real` is False for a class of negatives."""

    def __init__(self, held: HeldOut, among_centres: np.ndarray, real: np.ndarray) -> None:
        self._real, classes = real, np.arange(len(real))
        mine = real[held.labels]
        self._members = Sample(_strangeness(held.distances[mine], real), held.weights[mine])
        sources = np.bincount(held.labels, held.weights, len(real))
        untried = sources == 0
        self._reach = GAP * np.select([untried, sources < 2.5], [3, 1], 0.5)

        distances = np.concatenate([held.distances, among_centres[untried]])
        own = np.concatenate([held.labels, classes[untried]])[:, None] == classes
        weights = np.concatenate([held.weights, np.ones(untried.sum())])
        usable = (real & ~own).any(1)
        distances, own = distances[usable], own[usable]
        others = (distances * ~own).sum(1, keepdims=True) / max(1, len(real) - 1)
        self._strangers = Sample(_strangeness(np.where(own, others, distances), real & ~own), weights[usable])
        self._usual_share = USUAL_SHARE if usable.any() else 0.5
        if not usable.any():
            self._reach[:] = GAP / 2

    def judge(
        self, distances: np.ndarray, points: np.ndarray | None, odds: float | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The chance that each clip is of a class, and the likelihood ratio against that.

        Given their `points`, in the same unit, clips borrow from their neighbours in the pile.
        The prior `odds` of a stranger are fitted to the pile if None.
        """
        values = _strangeness(distances, self._real)
        to_real = np.where(self._real, distances, np.inf)
        nearest = to_real.argmin(1)
        far = self._far(values)
        members, strangers, share = self._fit(values, nearest, far)
        if odds is not None:
            share = np.full_like(share, odds / (1 + odds))
        odd = self._odd_share(far - members.middle)[nearest]
        if points is not None:
            order = np.argsort(nearest, kind="stable")
            for block in np.array_split(order, -(-len(order) // BLOCK)):
                values[block] = _smoothed(values[block], points[block], to_real[block].min(1), share.mean())
        strange = strangers.density(np.minimum(values, strangers.middle))  # further is never less strange
        usual = members.density(np.maximum(values, members.middle))
        known = (1 - share) * ((1 - odd) * usual + odd * strangers.density(values))
        # Where many members look strange, the share of strangers is a guess: err toward labelling.
        return known / (known + share * (1 - odd) * strange), strange / usual

    def _far(self, values: np.ndarray) -> float:
        """A typical stranger's strangeness. Assumed with one class; read off the pile with one example."""
        if len(self._strangers.values):
            return float(np.median(self._strangers.values))
        if len(self._members.values):
            return float(np.median(self._members.values)) + GAP
        return float(max(np.quantile(values, 0.75), values.min() + GAP))

    def _fit(self, values: np.ndarray, nearest: np.ndarray, far: float) -> tuple[Curve, Curve, np.ndarray]:
        """By EM: the members' and strangers' curves, and for each clip the strangers' share of the rest."""
        near = far - GAP
        members = Curve(float(np.median(self._members.values)) if len(self._members.values) else near)
        strangers, share = Curve(far), self._usual_share
        of_members = of_strangers = np.zeros(len(values))
        for _ in range(12):
            members = members.refitted(near, self._members, Sample(values, of_members))
            strangers = strangers.refitted(far, self._strangers, Sample(values, of_strangers))
            # Classes that overlap would otherwise pass for strangers to each other.
            strangers = strangers._replace(middle=max(strangers.middle, members.middle + 1.5 * members.width))
            odd = self._odd_share(far - members.middle)[nearest]
            of_members = (1 - share) * (1 - odd) * members.density(values)
            of_strangers = share * strangers.density(np.minimum(values, strangers.middle))
            total = of_members + of_strangers + (1 - share) * odd * strangers.density(values)
            of_members, of_strangers = of_members / total, of_strangers / total
            share = (of_strangers.sum() + 2 * self._usual_share) / (len(values) + 2)
        by_the_rest = (of_strangers.sum() - of_strangers + 2 * self._usual_share) / (len(values) + 1)
        return members, strangers, by_the_rest

    def _odd_share(self, gap: float) -> np.ndarray:
        """How much of each class looks strange: more if strangers are near, or if it has few sources."""
        return np.exp(-np.square(max(gap, 0) / self._reach)).clip(ODD_MEMBERS, 0.95)


def _strangeness(distances: np.ndarray, real: np.ndarray) -> np.ndarray:
    """Log distance to the nearest real class, less most of that to others: some clips are far from all."""
    distances = distances.astype(float).clip(1e-3)
    nearest = np.log(np.where(real, distances, np.inf).min(1))
    if distances.shape[1] == 1:
        return nearest
    return nearest - 0.55 * np.log(distances.mean(1)) - 0.25 * np.log(np.partition(distances, 1, 1)[:, 1])


def _smoothed(values: np.ndarray, points: np.ndarray, to_class: np.ndarray, share: float) -> np.ndarray:
    """Averaged over the neighbours that are nearer than any class, so that a lone member keeps its own.

    Where strangers are rare only mutual neighbours count, so that a lone stranger does too.
    """
    count = min(NEIGHBOURS, len(values) // 4)
    if not count:
        return values
    apart = squared_norms(points) - 2 * points @ points.T
    np.fill_diagonal(apart, np.inf)
    near = np.argpartition(apart, count, 1)[:, :count]
    pull = (near[near] == np.arange(len(values))[:, None, None]).any(2).clip(min(1, 2 * share)) * 3 / count
    pull *= np.take_along_axis(apart, near, 1) < (to_class - squared_norms(points))[:, None]
    smooth = values
    for _ in range(3):
        differences = (smooth[near] - values[:, None]).clip(-2 * WIDTH, 2 * WIDTH)
        smooth = values + (pull * differences).sum(1) / (1 + pull.sum(1))
    return smooth
