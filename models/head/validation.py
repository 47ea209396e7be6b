"""Score each example with its whole group held out. Calibration and the estimate rest on this."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from models.head.scoring import Scorer
from models.head.streams import Views, softmax, squared_norms, take

FOLDS = 5
NEAR_COPY = 0.1  # of the squared distance that is usual between classes
BLOCK = 500
SLIP = 0.01  # the chance that a label is wrong whatever the features say


@dataclass(frozen=True)
class HeldOut:
    rows: np.ndarray  # the examples that were tried
    labels: np.ndarray
    weights: np.ndarray  # a class's examples from one source weigh one together
    distances: np.ndarray  # (rows, classes), in `Scorer.unit`
    logits: np.ndarray

    @property
    def seen(self) -> float:
        """The share of a class's sources that a fold learns from. Errors fall about as sources grow."""
        sources = np.bincount(self.labels, self.weights)
        return float(np.mean(1 - 1 / sources[sources > 0].clip(2, FOLDS)))

    def sharpness(self) -> float:
        """The factor on the logits that makes confidence match accuracy; near one while examples are few."""
        if not len(self.rows):
            return 1.0
        class_weights = np.bincount(self.labels, self.weights)
        balanced = self.weights / class_weights[self.labels] * np.minimum(class_weights, 20)[self.labels]
        count, wrong = balanced.sum(), self.seen * balanced @ (self.logits.argmax(1) != self.labels)
        steps = np.linspace(-4, 2, 41)
        sure = np.array([balanced @ softmax(np.exp(step) * self.logits).max(1) / count for step in steps])
        sure = sure * (1 - SLIP)
        fit = (count - wrong) * np.log(sure) + wrong * np.log(1 - sure)
        return float(np.exp(steps[np.argmax(fit - steps**2 / 2)]))


def hold_out(examples: Views, labels: np.ndarray, sources: np.ndarray, named: np.ndarray) -> HeldOut:
    members = np.eye(named.shape[1], dtype=np.float32)[labels]
    distances, logits = np.zeros_like(members), np.zeros_like(members)
    tried = np.zeros(len(labels), bool)
    folds = _folds(members, sources)
    for fold in range(FOLDS):
        out = folds == fold
        out &= members[~out].any(0)[labels]  # a class with no other source cannot be tried
        if out.any():
            scorer = Scorer(take(examples, ~out), members[~out], named[~out])
            found = scorer.distances(scorer.space.place(take(examples, out)), scorer.centres)
            distances[out] = found / scorer.unit
            logits[out] = scorer.logits(found, named[out], scorer.centres)
            tried |= out
    _, units, sizes = np.unique(sources * members.shape[1] + labels, return_inverse=True, return_counts=True)
    return HeldOut(
        np.flatnonzero(tried), labels[tried], 1 / sizes[units[tried]], distances[tried], logits[tried]
    )


def near_copies(examples: Views, labels: np.ndarray) -> np.ndarray:
    """A number for each example, shared by those of a class that look as if cut from one shot."""
    scenes = [vectors for view, vectors in examples.items() if view.shows_scene] or [*examples.values()][:1]
    vectors = np.concatenate(scenes, 1)
    classes = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    within = np.array([2 * vectors[rows].var(0, ddof=1).sum() for rows in classes if len(rows) > 1] or [0])
    means = np.array([vectors[rows].mean(0) for rows in classes])
    between = 2 * means.var(0, ddof=1).sum() + within.mean() / 2 if len(classes) > 1 else 0.6
    # Where whole classes are this tight, each is most likely one shot, and its looser pairs are too.
    limit = between * NEAR_COPY * (3 if np.median(within) < 1.5 * NEAR_COPY * between else 1)
    numbers = np.arange(len(labels))
    for rows in classes:
        own, norms = vectors[rows], squared_norms(vectors[rows])
        for start in range(0, len(rows), BLOCK):
            block = slice(start, start + BLOCK)
            for near in norms[block, None] + norms - 2 * own[block] @ own.T <= limit + 1e-5:
                _unite(numbers, rows[near])
    return numbers


def sources_of(copies: np.ndarray, groups: Sequence[str]) -> np.ndarray:
    """A number for each example, shared by all that a chain of groups and near-copies joins."""
    numbers, names = copies.copy(), np.array(groups)
    for name in set(groups) - {""}:
        _unite(numbers, np.flatnonzero(names == name))
    return np.unique(numbers, return_inverse=True)[1]


def _unite(numbers: np.ndarray, rows: np.ndarray) -> None:
    if len(rows) > 1 and (numbers[rows] != numbers[rows[0]]).any():
        numbers[np.isin(numbers, numbers[rows])] = numbers[rows].min()


def _folds(members: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """Each example's fold. A source goes, whole, where its classes are scarcest."""
    contents = np.zeros((sources.max() + 1, members.shape[1]))
    np.add.at(contents, sources, members / members.sum(0))
    filled, chosen = np.zeros((FOLDS, members.shape[1])), np.zeros(len(contents), int)
    for source in np.argsort(-contents.sum(1), kind="stable"):
        chosen[source] = np.argmin(filled @ contents[source] + 1e-9 * filled.sum(1))
        filled[chosen[source]] += contents[source]
    return chosen[sources]
