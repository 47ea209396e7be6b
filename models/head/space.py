"""A space in which distance to a class's centre decides: views weighed, and noise within classes shrunk.

Leading axes are episodes. `members` (examples, classes) is one-hot, and the same for all episodes.
"""

import numpy as np

from models.head.streams import View, Views, squared_norms

PRIOR_EXAMPLES = 2.0  # what the guess of a view's noise is worth
FLOOR = 0.02  # of a view's usual spread: smaller differences are never trusted
MAX_RESIDUALS = 400  # the directions of noise are learnt from this many examples


class Space:
    def __init__(self, examples: Views, members: np.ndarray) -> None:
        self.sizes = members.sum(0)
        means = {view: (members / self.sizes).T @ vectors for view, vectors in examples.items()}
        weighed = {view: _weigh(view, examples[view], means[view], members) for view in examples}
        self.weights = {view: weight for view, (weight, _, _) in weighed.items()}
        self.shares = {view: weight * total for view, (weight, _, total) in weighed.items()}
        self.view_noise = {view: noise for view, (_, noise, _) in weighed.items()}
        # The squared distance that is expected between a new clip and its class's true centre.
        self.noise = np.sum([self.weights[view] * noise for view, noise in self.view_noise.items()], 0)
        self._residuals: np.ndarray | None = None
        centres = self.join(means)
        if self.sizes.max() > 1:
            rows = _spread_over_classes(members)
            chosen = self.join({view: vectors[..., rows, :] for view, vectors in examples.items()})
            self._learn_noise(chosen - members[rows] @ centres, members[rows] @ self.sizes)
        self.centres = self._whiten(centres)

    def join(self, views: Views) -> np.ndarray:
        scaled = [views[view] * np.sqrt(weight)[..., None, None] for view, weight in self.weights.items()]
        return np.concatenate(scaled, -1)

    def place(self, views: Views) -> np.ndarray:
        return self._whiten(self.join(views))

    def _whiten(self, points: np.ndarray) -> np.ndarray:
        if self._residuals is None:
            return points
        return points - points @ self._residuals.mT @ self._shrink @ self._residuals

    def _learn_noise(self, residuals: np.ndarray, sizes: np.ndarray) -> None:
        """Whiten by the scatter within classes plus a ridge, as in regularised discriminant analysis."""
        ridge, identity = self.noise[..., None], np.eye(len(sizes), dtype=np.float32)
        factor = np.linalg.cholesky(residuals @ residuals.mT + ridge[..., None] * identity)
        inverse = _inverse_of_lower(factor)
        # A square root of I - R'(RR' + ridge)^-1 R that needs no eigenvectors, as in square-root filters.
        self._shrink = inverse.mT @ _inverse_of_lower(factor + np.sqrt(ridge)[..., None] * identity)
        self._residuals = residuals
        # An example's leverage gives its distance had it been left out, which is what a new clip sees.
        leverage = (1 - ridge * squared_norms(inverse.mT)) * sizes / (sizes - 1)
        left_out = ridge * leverage / (1 - leverage).clip(1e-3)
        self.noise = left_out.mean(-1).clip(FLOOR * self.noise, self.noise)


def _weigh(
    view: View, vectors: np.ndarray, means: np.ndarray, members: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The view's weight, its variance within a class, and that over all classes."""
    sizes = members.sum(0)
    freedom = float(sizes.sum()) - len(sizes)
    scatter = (squared_norms(vectors).sum(-1) - squared_norms(means) @ sizes).clip(0)
    total = scatter / max(freedom, 1) * (1 - (1 / sizes).mean())
    total = total + (means.var(-2, ddof=1).sum(-1) if len(sizes) > 1 else view.spread / 2)
    # Until a class has two examples, the more that classes differ in a view, the less of it is noise.
    guess = total / (1 + np.square(total / view.spread))
    floor = FLOOR * min(view.spread, 0.6)
    noise = (scatter + PRIOR_EXAMPLES * guess) / (freedom + PRIOR_EXAMPLES) + floor
    total = total + floor
    if len(sizes) == 1:  # nothing to tell apart; fixed weights keep distances comparable between folds
        return np.full_like(noise, view.breadth / view.spread), noise, total
    return view.breadth * np.maximum(1 / noise - 1 / total, FLOOR / total), noise, total


def _inverse_of_lower(factor: np.ndarray) -> np.ndarray:
    """By forward substitution over all episodes at once: NumPy has no batched triangular solver."""
    inverse = np.zeros_like(factor)
    for row in range(factor.shape[-1]):
        inverse[..., row, :row] = -(factor[..., row, None, :row] @ inverse[..., :row, :row])[..., 0, :]
        inverse[..., row, row] = 1
        inverse[..., row, : row + 1] /= factor[..., row, row, None]
    return inverse


def _spread_over_classes(members: np.ndarray) -> np.ndarray:
    """Up to MAX_RESIDUALS examples of the classes that have several, as evenly as their sizes allow."""
    rows = np.flatnonzero(members @ members.sum(0) > 1)
    if len(rows) <= MAX_RESIDUALS:
        return rows
    rows = np.random.default_rng(0).permutation(rows)
    turns = (members[rows].cumsum(0) * members[rows]).sum(1)
    return rows[np.argsort(turns, kind="stable")[:MAX_RESIDUALS]]
