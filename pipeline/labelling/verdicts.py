"""What any method makes of the examples and the pile."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Estimate:
    """Accuracy on examples that were held out, with each class weighing the same."""

    accuracy: float
    low: float
    high: float
    held_out: np.ndarray  # (examples,) the class that each was taken for; -1 if it could not be held out
    doubtful: Sequence[tuple[int, int]]  # an example, and the class that it looks like


@dataclass(frozen=True)
class Verdicts:
    probabilities: np.ndarray  # (pile, classes); the class of negative examples, if any, is last
    known: np.ndarray  # (pile,) the chance of being of any real class
    is_none: np.ndarray  # (pile,)
    nearest: np.ndarray  # (pile, classes) the most similar example; -1 for a class that has none
    asking_order: Callable[[], np.ndarray]  # of the pile, the most helpful answer first
    estimate: Callable[[], Estimate | None]
    copies: Sequence[Sequence[int]] = ()  # examples so alike that they count as one source

    def chances(self, n_real: int, given_known: bool = False) -> np.ndarray:
        """(pile, real classes). Unless `given_known`, what a row lacks of 1 is the chance of none of them."""
        real = self.probabilities[:, :n_real].astype(float) + 1e-300
        return real / real.sum(1, keepdims=True) * (1 if given_known else self.known[:, None])
