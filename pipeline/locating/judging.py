"""What the head makes of windows."""

from collections.abc import Sequence

import numpy as np

from models.head.classifier import Head
from pipeline.labelling.class_names import NONE
from pipeline.locating.tracks import Rows, Windows

LEAST_ODDS = 0.1  # that a window is of no class, however many classes there are
STILLER = 0.25  # a window with under this share of the least motion in a class's examples is not of it


class Judge:
    """`classes` ends with NONE if that has examples. The other arguments are the head's."""

    def __init__(
        self,
        classes: Sequence[str],
        examples: Windows,
        labels: np.ndarray,
        groups: list[str],
        names: Rows,
        closed: bool,
    ) -> None:
        none = classes.index(NONE) if NONE in classes else None
        self._head = Head(examples.pooled, labels, len(classes), groups, names or None, none)
        self._n_real, self._closed = len(classes) - (none is not None), closed
        # "None" is about as likely as any one class. A share fitted to overlapping windows is mostly noise.
        self._odds = LEAST_ODDS + 1 / self._n_real
        # Most of a long recording is often an empty scene, which to the head lies between all the classes.
        self._least_motion = np.zeros(self._n_real)
        for label in set() if closed else set(labels.tolist()) - {none}:
            self._least_motion[label] = STILLER * examples.motion[labels == label].min()

    def __call__(self, windows: Windows) -> tuple[np.ndarray, np.ndarray]:
        """The chance of each class, and unless closed of none; and each class's nearest example."""
        said = self._head.label(windows.pooled, closed=self._closed, use_pile=False, stranger_odds=self._odds)
        real = said.probabilities[:, : self._n_real] + 1e-30
        chances = real / real.sum(1, keepdims=True) * said.known[:, None]
        chances *= windows.motion[:, None] >= self._least_motion
        if not self._closed:
            chances = np.column_stack([chances, (1 - chances.sum(1)).clip(0)])
        return chances.astype(np.float32), said.nearest[:, : self._n_real].astype(np.int32)
