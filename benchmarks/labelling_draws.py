"""Clips with the product's own features, draws of examples from them, and the ways to label a draw."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from models.head.classifier import Head
from pipeline.data.collection import Collection
from pipeline.labelling.default_method import vectors
from pipeline.labelling.examples import Clip, load_clips
from pipeline.labelling.model import Classifier, Judged
from pipeline.runtime.settings import Machine, resolve
from pipeline.runtime.workspace import Workspace


@dataclass(frozen=True)
class Draw:
    examples: list[Clip]
    pile: list[Clip]

    @property
    def classes(self) -> list[str]:
        return sorted({clip.label for clip in self.examples})

    @property
    def truth(self) -> np.ndarray:
        """The pile's labels; "" for a clip of no class among the examples."""
        classes = self.classes
        return np.array([clip.label if clip.label in classes else "" for clip in self.pile])

    def renamed(self, names: Sequence[str]) -> Draw:
        new = dict(zip(self.classes, names, strict=True))
        return Draw(
            *([replace(c, label=new[c.label]) for c in clips] for clips in (self.examples, self.pile))
        )


class Lab:
    def __init__(self, workdir: Path, n_draws: int) -> None:
        self.space, self.n_draws = Workspace(resolve(Machine, {"workdir": str(workdir)})), n_draws
        self._default = Classifier(self.space, {})

    def clips(self, collection: Collection, **settings: object) -> list[Clip]:
        dataset = Classifier(self.space, settings).dataset(collection)
        for job in dataset.needs():
            job.run_with_needs()
        return sorted(load_clips(dataset), key=lambda clip: clip.id)

    def draws(self, clips: list[Clip], shots: int | Sequence[int], ways: int | None = None) -> Iterator[Draw]:
        """The rest of the drawn classes' clips are the pile. The same clips' ids give the same draws."""
        labels, random = np.array([clip.label for clip in clips]), np.random.default_rng(0)
        for _ in range(self.n_draws):
            classes = random.permutation(np.unique(labels))[:ways]
            rows = [random.permutation(np.flatnonzero(labels == name)) for name in classes]
            counts = list(zip(rows, np.broadcast_to(shots, len(rows)), strict=True))
            examples = [clips[row] for own, count in counts for row in own[:count]]
            yield Draw(examples, [clips[row] for own, count in counts for row in own[count:]])

    def judge(self, draw: Draw, answered: Sequence[Clip] = (), closed: bool = False) -> Judged:
        """Just as Classify does."""
        self._default.examples, self._default.closed = draw.examples, closed
        return self._default.judge(draw.pile, answered)

    def labels(self, draw: Draw, closed: bool = False) -> np.ndarray:
        return np.array([row.label for row in self.judge(draw, closed=closed).predictions])

    def head(self, draw: Draw, names: bool = True, by_name: Sequence[str] = ()) -> Head:
        """For what Classify has no flag for. The classes in `by_name` lose their examples."""
        classes, examples = draw.classes, [clip for clip in draw.examples if clip.label not in by_name]
        labels = [classes.index(clip.label) for clip in examples]
        return Head(
            vectors(examples),
            labels,
            len(classes),
            None,
            self._default.name_vectors(classes) if names else {},
        )

    def closed(
        self, draw: Draw, names: bool = True, pile: bool = True, by_name: Sequence[str] = ()
    ) -> np.ndarray:
        verdict = self.head(draw, names, by_name).label(vectors(draw.pile), closed=True, use_pile=pile)
        return np.array(draw.classes)[verdict.best]

    def one_by_one(self, draw: Draw) -> np.ndarray:
        head = self.head(draw)
        verdicts = [head.label(vectors([clip])) for clip in draw.pile]
        return np.array(["" if said.is_none[0] else draw.classes[said.best[0]] for said in verdicts])


def with_streams(clips: list[Clip], keep: Sequence[str]) -> list[Clip]:
    return [replace(clip, rows={name: clip.rows[name] for name in keep}, pooled={}) for clip in clips]


def with_useless_stream(clips: list[Clip], stream: str, donors: list[Clip]) -> list[Clip]:
    """Each clip gains a stream of real features, taken from a clip drawn at random."""
    drawn = np.random.default_rng(0).permutation(len(donors))
    return [
        replace(clip, rows=clip.rows | {"useless": donors[row].rows[stream]}, pooled={})
        for clip, row in zip(clips, drawn, strict=False)
    ]


def logistic_regression(draw: Draw, stream: str, scaling: str, strength: float) -> np.ndarray:
    """What a user would write instead: scikit-learn on the backbone's video vectors."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import Normalizer, StandardScaler

    examples, pile = (
        np.array([clip.rows[stream].mean(0, dtype=float) for clip in clips])
        for clips in (draw.examples, draw.pile)
    )
    scaler = {"unit": Normalizer(), "standard": StandardScaler()}[scaling]
    model = make_pipeline(scaler, LogisticRegression(alpha=1 / strength, max_iter=1000))
    return model.fit(examples, [clip.label for clip in draw.examples]).predict(pile)
