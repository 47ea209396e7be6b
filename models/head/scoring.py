"""From distances in a `Space` and from class names to logits, with or without the pile's help.

Leading axes are episodes.
"""

from dataclasses import dataclass

import numpy as np

from models.head.space import Space
from models.head.streams import Views, softmax, squared_norms

SHARPNESS = 15.0  # logits for a distance as large as that between two classes
ROUNDS = 4
PILE_WORTH = 10.0  # examples a class, at most
NAME_UNIT = 0.03  # of cosines between clips and names; image-text models share this scale
NAME_WEIGHT = 0.5
MAX_TRUST = 3.0  # in those units, by which a name may fit its own examples better than the others do


@dataclass(frozen=True)
class Centres:
    """Weighted means of examples and pile clips."""

    points: np.ndarray  # (..., classes, width)
    weights: np.ndarray  # (..., 1, classes): the sum of each mean's weights
    squares: np.ndarray  # and that of their squares

    @property
    def error(self) -> np.ndarray:
        """The mean variance of a centre, as a share of one clip's."""
        return (self.squares / self.weights**2).mean(-1, keepdims=True)


class Scorer:
    """`named` (..., clips, classes) holds cosines between clips and class names; zeros say nothing."""

    def __init__(self, examples: Views, members: np.ndarray, named: np.ndarray) -> None:
        self.space = Space(examples, members)
        sizes = self.space.sizes
        self.centres = Centres(self.space.centres, sizes[None], sizes[None])
        self.noise = self.space.noise[..., None, None]
        self.unit = self.noise if len(sizes) > 1 else 1.0  # in which distances compare between folds
        between = self.centres.points.var(-2, ddof=min(1, len(sizes) - 1)).sum(-1)
        self._between = between[..., None, None] + 1e-3 * self.noise
        self._name_bias, self._name_map, self.name_trust = _judge_names((members / sizes).T @ named)

    def distances(self, points: np.ndarray, centres: Centres, own: np.ndarray | float = 0.0) -> np.ndarray:
        """Squared, (..., clips, classes). `own` is each clip's weight in each centre, which is taken out.

        A mean of few examples is noisy, and so far from everything. Every class is given the noise of one
        example, so that its size does not decide.
        """
        plain = squared_norms(points)[..., None] - 2 * points @ centres.points.mT
        plain = (plain + squared_norms(centres.points)[..., None, :]).clip(0)
        rest = np.square(centres.weights - own)
        return self.noise + (plain * centres.weights**2 - self.noise * (centres.squares - own**2)) / rest

    def logits(self, distances: np.ndarray, named: np.ndarray, centres: Centres) -> np.ndarray:
        names = NAME_WEIGHT * (1 / self.space.sizes).mean() * (named - self._name_bias) @ self._name_map
        # The same lead in distance is surer once the pile has steadied the centres.
        steadied = (1 + self.centres.error) / (1 + centres.error)
        return names - SHARPNESS * steadied * (distances - self._overshoot(centres)) / (2 * self._between)

    def settle(
        self, points: np.ndarray, named: np.ndarray, known: np.ndarray | float = 1.0
    ) -> tuple[Centres, np.ndarray]:
        """Let each clip of the pile join the classes that it is likely of. Gives the centres and `own`."""
        start = centres = self.centres
        own, say = np.zeros_like(named), None
        for _ in range(ROUNDS):
            likely = softmax(self.logits(self.distances(points, centres, own), named, centres)) * known
            say = _say_of_pile(likely) if say is None else say
            own = likely * say
            weights = start.weights + own.sum(-2, keepdims=True)
            sums = start.points * start.weights.mT + own.mT @ points
            centres = Centres(sums / weights.mT, weights, start.squares + (own**2).sum(-2, keepdims=True))
        return centres, own

    def _overshoot(self, centres: Centres) -> np.ndarray:
        """Noisy centres lie further from the middle than true ones; this draws them in, as a prior would."""
        errors = self.noise * centres.squares / centres.weights**2
        offsets = squared_norms(centres.points - centres.points.mean(-2, keepdims=True))[..., None, :]
        unsure = (self.noise * centres.error / self._between).clip(0, 1)
        return unsure * (offsets - errors * (1 - 2 / errors.shape[-1]))


def _say_of_pile(likely: np.ndarray) -> np.ndarray:
    """A clip's weight beside an example's: little in a lopsided pile, whose large class would be split."""
    counts = likely.sum(-2, keepdims=True) + 1e-6
    total, n_classes = counts.sum(-1, keepdims=True), counts.shape[-1]
    classes_in_effect = total**2 / np.square(counts).sum(-1, keepdims=True)
    evenness = (classes_in_effect - 1) / max(1, n_classes - 1)
    return evenness**3 * np.minimum(1, PILE_WORTH * n_classes / total)


def _judge_names(by_class: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From each class's mean cosine to each name: the names' bias, the map to logits, and the trust in them.

    Names count as far as they pick out their own examples. Two that would fit better swapped are merged.
    """
    bias = by_class.mean(-2, keepdims=True)
    fits = (by_class - bias) / NAME_UNIT
    gain = fits.diagonal(0, -2, -1)[..., None] - fits
    merged = (gain + gain.mT <= 0).astype(np.float32)
    mixing = merged / merged.sum(-2, keepdims=True)
    mixing -= mixing.mean(-1, keepdims=True)
    trust = gain.mean((-2, -1)).clip(0, MAX_TRUST)
    return bias, mixing * trust[..., None, None] / NAME_UNIT, trust
