"""Examples, class names and a pile, to labels with confidences."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from models.head.by_examples import ByExamples
from models.head.estimate import Estimate, estimate, sets_of
from models.head.scoring import MAX_TRUST
from models.head.streams import appearance, softmax, views_of
from models.head.validation import SLIP

Pooled = Mapping[str, np.ndarray]  # for each stream, (clips, width) from `streams.pool`

NAME_SHARPNESS = 80.0  # logits for a cosine, where a class has only its name
KNOWN = 0.7  # a clip is labelled from this chance up: a wrong label costs more than a missing one


@dataclass(frozen=True)
class Verdict:
    probabilities: np.ndarray  # (clips, classes), given that a clip is of one of them; `none` is a column
    known: np.ndarray  # the chance that it is of a real class at all
    best: np.ndarray  # the likeliest real class
    confidence: np.ndarray  # the chance that the answer is right, be it `best` or none of these
    _find_nearest: Callable[[], np.ndarray]

    @property
    def is_none(self) -> np.ndarray:
        return self.known < KNOWN

    @cached_property
    def nearest(self) -> np.ndarray:
        """(clips, classes): the most similar example of each class, or -1 where it has none."""
        return self._find_nearest()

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
        self._shown, labels = np.unique(np.asarray(labels, int), return_inverse=True)
        self._has_name = self._real & np.any([rows.any(1) for rows in self._names.values()], 0)
        self._name_only = self._has_name & ~np.isin(np.arange(n_classes), self._shown)
        if not (self._name_only.any() or self._real[self._shown].any()):
            raise ValueError("No class has an example, or a name that these features can read.")
        self._fit = None
        if len(labels):
            named, real = self._named(examples)[:, self._shown], self._real[self._shown]
            self._fit = ByExamples(views_of(examples), labels, [] if groups is None else groups, named, real)

    @property
    def weights(self) -> dict[str, float]:
        """Each view's share of the distances between classes."""
        shares = self._fit.scorer.space.shares if self._fit else {}
        return {view.name: float(share / sum(shares.values())) for view, share in shares.items()}

    @property
    def name_trust(self) -> float:
        """From 0, where the names say nothing true of the examples, to 1."""
        return float(self._fit.scorer.name_trust / MAX_TRUST) if self._fit else 1.0

    @property
    def copies(self) -> list[list[int]]:
        """Examples that look like copies of one another; also there when that leaves no estimate."""
        return sets_of(self._fit.copies) if self._fit else []

    def estimate(self) -> Estimate | None:
        """For a clip labelled alone, among the classes with examples. None unless one has two sources."""
        fit = self._fit
        return estimate(fit.held, fit.sharpness, self._shown, fit.copies) if fit else None

    def label(
        self, pile: Pooled, closed: bool = False, use_pile: bool = True, stranger_odds: float | None = None
    ) -> Verdict:
        """`closed` says that every clip is of a class. Without `use_pile`, clips do not move the centres.

        The prior odds of a clip of no class are fitted to the pile, unless `stranger_odds` gives them.
        """
        named, has_rivals = self._named(pile), bool(self._name_only.any())
        probabilities, known, against = np.zeros(named.shape), np.ones(len(named)), np.ones(len(named))
        if self._fit and len(named):
            probabilities[:, self._shown], known, against = self._fit.judge(
                views_of(pile), named[:, self._shown], closed, use_pile, has_rivals, stranger_odds
            )
        if has_rivals and len(named):
            by_names = self._by_names(named, against)
            rest = 1 - by_names.sum(1)
            probabilities, known = by_names + rest[:, None].clip(0) * probabilities, 1 - rest * (1 - known)
            if len(self._real) == 1 and not closed:  # one name alone can only rank the pile
                known = 1 / (1 + np.exp(NAME_SHARPNESS * (named.mean() - named[:, 0].astype(float))))
        probabilities = (1 - SLIP) * probabilities + SLIP / len(self._real)
        of_real = probabilities * self._real
        known = known if closed else (known * of_real.sum(1)).clip(0, 1)
        confidence = np.where(known < KNOWN, 1 - known, known * of_real.max(1) / of_real.sum(1))
        return Verdict(probabilities, known, of_real.argmax(1), confidence, lambda: self._nearest(pile))

    def _by_names(self, named: np.ndarray, against: np.ndarray) -> np.ndarray:
        """The probabilities of the classes that have only a name. `against` those that have examples."""
        odds = softmax(np.where(self._has_name, NAME_SHARPNESS * named.astype(float), -np.inf))
        rest = odds[:, ~self._name_only].sum(1, keepdims=True)
        if self._fit:
            # The examples can speak for their classes even where those have meaningless names.
            rest += (1 - self.name_trust) * odds[:, self._name_only].mean(1, keepdims=True)
        odds *= self._name_only * against.clip(0.01, 100)[:, None]
        return odds / (odds.sum(1, keepdims=True) + rest)

    def _nearest(self, pile: Pooled) -> np.ndarray:
        found = np.full((_count(pile), len(self._real)), -1)
        if self._fit:
            found[:, self._shown] = self._fit.nearest(views_of(pile), len(found))
        return found

    def _named(self, pooled: Pooled) -> np.ndarray:
        """(clips, classes): the cosine to each class's name, over the streams that can read."""
        named = np.zeros((_count(pooled), len(self._real)), np.float32)
        for stream, rows in self._names.items():
            named += appearance(pooled[stream]) @ rows.T / len(self._names)
        if self._has_name.any():
            named[:, ~self._has_name] = named[:, self._has_name].mean(1, keepdims=True)
        return named


def _count(pooled: Pooled) -> int:
    return len(next(iter(pooled.values())))
