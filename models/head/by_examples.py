"""The part of the head that learns from examples. Its classes are those that have some."""

from collections.abc import Sequence

import numpy as np

from models.head.scoring import Centres, Scorer
from models.head.strangers import Gate
from models.head.streams import Views, softmax, squared_norms, take
from models.head.validation import hold_out, near_copies, sources_of

CHUNK = 4096  # clips of the pile at once; the centres settle on an even sample of this many


class ByExamples:
    """`named` (clips, classes) holds cosines to the classes' names. `real` is False for negatives."""

    def __init__(
        self, examples: Views, labels: np.ndarray, groups: Sequence[str], named: np.ndarray, real: np.ndarray
    ) -> None:
        self._examples, self._labels, self._real = examples, labels, real
        members = np.eye(len(real), dtype=np.float32)[labels]
        self.scorer = scorer = Scorer(examples, members, named)
        self.copies = near_copies(examples, labels)
        self.held = hold_out(examples, labels, sources_of(self.copies, groups), named)
        self.sharpness = self.held.sharpness()
        among_centres = scorer.distances(scorer.centres.points, scorer.centres) / scorer.unit
        as_single_clips = among_centres + 1 - 1 / members.sum(0)[:, None]
        self._gate = Gate(self.held, as_single_clips, real) if real.any() else None

    def judge(
        self,
        pile: Views,
        named: np.ndarray,
        closed: bool,
        use_pile: bool,
        has_rivals: bool,
        odds: float | None,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Probabilities, the chance of being of any class, and the likelihood ratio against that.

        `has_rivals` says that there are further classes, known by name alone. `odds` is the gate's.
        """
        scorer = self.scorer
        sample = slice(0, None, -(-len(named) // CHUNK))
        points = scorer.space.place(take(pile, sample))
        is_whole = len(points) == len(named)

        def distances_to(centres: Centres, own: np.ndarray | float) -> np.ndarray:
            if is_whole:
                return scorer.distances(points, centres, own)
            placed = (scorer.space.place(take(pile, chunk)) for chunk in _chunks(len(named)))
            return np.concatenate([scorer.distances(chunk, centres) for chunk in placed])

        centres, distances = scorer.centres, distances_to(scorer.centres, 0.0)
        known, against = np.ones(len(named)), np.ones(len(named))
        if self._gate and (has_rivals or not closed):
            neighbours = points / scorer.unit**0.5 if is_whole and use_pile else None
            known, against = self._gate.judge(distances / scorer.unit, neighbours, odds)
        if use_pile and len(named) > 1 and len(self._real) > 1:
            joining = 1 / (1 + against) if has_rivals else known
            centres, own = scorer.settle(points, named[sample], joining[sample, None].astype(np.float32))
            distances = distances_to(centres, own)
        logits = self.sharpness * scorer.logits(distances, named, centres).astype(float)
        return softmax(logits), np.ones(len(named)) if closed else known, against

    def nearest(self, pile: Views, count: int) -> np.ndarray:
        """(clips, classes): the number of each class's most similar example."""
        examples = self.scorer.space.join(self._examples)
        found = np.empty((count, len(self._real)), int)
        for chunk in _chunks(count):
            likeness = self.scorer.space.join(take(pile, chunk)) @ examples.T - squared_norms(examples) / 2
            for label in range(len(self._real)):
                rows = np.flatnonzero(self._labels == label)
                found[chunk, label] = rows[likeness[:, rows].argmax(1)]
        return found


def _chunks(count: int) -> list[slice]:
    return [slice(start, start + CHUNK) for start in range(0, count, CHUNK)]
