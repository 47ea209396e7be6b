"""Examples, class names and a pile, to labels with confidences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from models.head.estimate import Estimate, estimate, sets_of
from models.head.scoring import Scorer
from models.head.strangers import Gate, strangeness
from models.head.streams import Views, appearance, softmax, squared_norms, take, views_of
from models.head.validation import hold_out, near_copies, sources_of

Pooled = Mapping[str, np.ndarray]  # for each stream, (clips, width) from `streams.pool`

CHUNK = 4096  # clips of the pile at once; the centres settle on an even sample of this many
NAME_SHARPNESS = 80.0


@dataclass(frozen=True)
class Verdict:
    probabilities: np.ndarray  # (clips, classes), given that a clip is of one of them; `none` is a column
    known: np.ndarray  # the chance that it is of a real class at all
    best: np.ndarray  # the likeliest real class
    confidence: np.ndarray  # the chance that the answer is right, be it `best` or none of these
    _head: "Head"
    _pile: Pooled

    @property
    def is_none(self) -> np.ndarray:
        return self.known < 0.5

    @cached_property
    def nearest(self) -> np.ndarray:
        """(clips, classes): the most similar example of each class, or -1 where it has none."""
        return self._head.nearest(self._pile)

    def asking_order(self) -> np.ndarray:
        return np.argsort(self.confidence, kind="stable")


class Head:
    """A class needs examples, or a row in `names` (for each stream, (classes, dim); zeros for no name).

    `none` is the number of the class, if any, whose examples are of no real class.
    """

    def __init__(
        self,
        examples: Pooled,
        labels: Sequence[int] | np.ndarray,
        n_classes: int,
        groups: Sequence[str] | None = None,
        names: Mapping[str, np.ndarray] | None = None,
        none: int | None = None,
    ) -> None:
        self._real = np.arange(n_classes) != none
        self._names = {stream: np.asarray(rows, np.float32) for stream, rows in (names or {}).items()}
        self._shown, self._labels = np.unique(np.asarray(labels, int), return_inverse=True)
        self._has_name = np.any([rows.any(1) for rows in self._names.values()] or [self._real & False], 0)
        self._has_name &= self._real  # the word "none" describes nothing
        self._name_only = self._has_name & ~np.isin(np.arange(n_classes), self._shown)
        if not (self._name_only.any() or self._real[self._shown].any()):
            raise ValueError("No class has an example, or a name that these features can read.")
        if not len(self._labels):
            return
        self._examples = views_of(examples)
        named = self._named(examples)[:, self._shown]
        members = np.eye(len(self._shown), dtype=np.float32)[self._labels]
        self._scorer = scorer = Scorer(self._examples, members, named)
        self._copies = near_copies(self._examples, self._labels)
        sources = sources_of(self._copies, [] if groups is None else groups)
        self._held = hold_out(self._examples, self._labels, sources, named)
        self._sharpness = self._held.sharpness()
        among_centres = scorer.distances(scorer.centres.points, scorer.centres) / scorer.noise
        self._gate = Gate(
            self._held, among_centres + 1 - 1 / members.sum(0)[:, None], self._real[self._shown]
        )

    @property
    def weights(self) -> dict[str, float]:
        """Each view's share of the distances between classes."""
        shares = self._scorer.space.shares if len(self._labels) else {}
        return {view.name: float(share / sum(shares.values())) for view, share in shares.items()}

    @property
    def name_trust(self) -> float:
        """From 0, where the names say nothing true of the examples, to 1."""
        return float(self._scorer.name_trust / 3) if len(self._labels) else 1.0

    @property
    def copies(self) -> list[list[int]]:
        """Examples that look like copies of one another; also there when that leaves no estimate."""
        return sets_of(self._copies) if len(self._labels) else []

    def estimate(self) -> Estimate | None:
        """For a clip labelled alone, among the classes with examples. None unless one has two sources."""
        return estimate(self._held, self._sharpness, self._shown, self._copies) if len(self._labels) else None

    def label(self, pile: Pooled, closed: bool = False, use_pile: bool = True) -> Verdict:
        """`closed` says that every clip is of a class. Without `use_pile`, clips do not move the centres."""
        named = self._named(pile)
        probabilities, known = np.zeros(named.shape), np.ones(len(named))
        odds = np.ones(len(named))
        if len(self._labels) and len(named):
            probabilities[:, self._shown], known, odds = self._by_examples(
                views_of(pile), named[:, self._shown], closed, use_pile
            )
        if self._name_only.any() and len(named):
            by_names = softmax(np.where(self._has_name, NAME_SHARPNESS * named.astype(float), -np.inf))
            newcomers = by_names * self._name_only * odds.clip(0.01, 100)[:, None]
            rest = by_names[:, ~self._name_only].sum(1, keepdims=True)
            if len(self._labels) and not self._has_name[self._shown].any():
                rest += 1
            total = newcomers.sum(1, keepdims=True) + rest
            probabilities, known = (
                (newcomers + rest * probabilities) / total,
                1 - (1 - known) * (rest / total)[:, 0],
            )
            if len(self._real) == 1 and not closed:  # one name alone can only rank the pile
                known = 1 / (1 + np.exp(NAME_SHARPNESS * (named[:, 0].mean() - named[:, 0])))
        of_real = probabilities * self._real + 1e-30 * self._real
        if not closed:
            known = known * of_real.sum(1)
        confidence = np.where(known < 0.5, 1 - known, known * of_real.max(1) / of_real.sum(1))
        return Verdict(probabilities, known, of_real.argmax(1), confidence, self, pile)

    def nearest(self, pile: Pooled) -> np.ndarray:
        views = views_of(pile)
        found = np.full((len(next(iter(pile.values()))), len(self._real)), -1)
        if len(self._labels):
            examples = self._scorer.space.join(self._examples)
            for chunk in _chunks(len(found)):
                likeness = (
                    self._scorer.space.join(take(views, chunk)) @ examples.T - squared_norms(examples) / 2
                )
                for label, number in enumerate(self._shown):
                    rows = np.flatnonzero(self._labels == label)
                    found[chunk, number] = rows[likeness[:, rows].argmax(1)]
        return found

    def _by_examples(
        self, views: Views, named: np.ndarray, closed: bool, use_pile: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Probabilities over the classes with examples, the chance of being of one, and the odds against."""
        scorer, real = self._scorer, self._real[self._shown]
        sample = slice(0, None, -(-len(named) // CHUNK))
        points = scorer.space.place(take(views, sample))

        def distances_to(centres, own=0.0):
            if len(points) == len(named):
                return scorer.distances(points, centres, own)
            placed = (scorer.space.place(take(views, chunk)) for chunk in _chunks(len(named)))
            return np.concatenate([scorer.distances(chunk, centres) for chunk in placed])

        centres, distances = scorer.centres, distances_to(scorer.centres)
        odds, known = np.full(len(named), np.inf), np.ones(len(named))
        if real.any():
            odds, share = self._gate.evidence(strangeness(distances / scorer.noise, real))
            if not closed:
                known = (1 - share) / (1 - share + share * odds)
        if use_pile and len(named) > 1:
            weight = known * (1 / (1 + odds) if self._name_only.any() else 1)
            centres, own = scorer.settle(points, named[sample], weight[sample, None].astype(np.float32))
            distances = distances_to(centres, own)
            if real.any() and RERANK:
                known[np.argsort(strangeness(distances / scorer.noise, real))] = np.sort(known)[::-1]
        return softmax(self._sharpness * scorer.logits(distances, named, centres).astype(float)), known, odds

    def _named(self, pooled: Pooled) -> np.ndarray:
        """(clips, classes): the cosine to each class's name, over the streams that can read."""
        named = np.zeros((len(next(iter(pooled.values()))), len(self._real)), np.float32)
        for stream, rows in self._names.items():
            named += appearance(pooled[stream]) @ rows.T / len(self._names)
        if self._has_name.any():
            named[:, ~self._has_name] = named[:, self._has_name].mean(1, keepdims=True)
        return named


RERANK = 1


def _chunks(count: int) -> list[slice]:
    return [slice(start, start + CHUNK) for start in range(0, count, CHUNK)]
