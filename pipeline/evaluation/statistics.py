"""Intervals, all 95% and in percentage points."""

import base64
import math
import zlib
from dataclasses import dataclass

import numpy as np

Z = 1.96


@dataclass(frozen=True)
class Outcomes:
    """What one row scored on each episode, or each draw, of one cell."""

    episodes: str  # a digest that tells whether another row had the same ones
    shares: np.ndarray  # (seeds, episodes): the share of queries answered rightly
    by_draws: bool = False

    @property
    def accuracy(self) -> float:
        return 100 * float(self.shares.mean())

    @property
    def ci95(self) -> float | None:
        """Over the draw of episodes alone."""
        values = self.shares.mean(0)
        return _combined([values], self.by_draws) if len(values) > 1 else None

    def minus(self, other: Outcomes) -> tuple[float, float | None]:
        """The paired difference, with an interval that covers both the episodes and the training seeds."""
        assert self.episodes == other.episodes
        count = min(self.shares.shape[1], other.shares.shape[1])
        ours, theirs = self.shares[:, :count], other.shares[:, :count]
        gains = ours.mean(0) - theirs.mean(0)
        by_seed = [(ours - theirs).mean(1)] if len(ours) == len(theirs) else [ours.mean(1), theirs.mean(1)]
        samples = [gains, *(means for means in by_seed if len(means) > 1)]
        ci95 = _combined(samples, self.by_draws or len(samples) > 1) if count > 1 else None
        return 100 * float(gains.mean()), ci95


def _combined(samples: list[np.ndarray], is_small: bool) -> float:
    """Of a sum of independent means; for small samples, by Student's t with Satterthwaite's degrees."""
    sizes = np.array([len(sample) for sample in samples])
    variances = np.array([np.var(sample, ddof=1) for sample in samples]) / sizes
    quantile = Z
    if is_small and variances.any():
        from scipy.special import stdtrit

        quantile = stdtrit(1 / ((variances / variances.sum()) ** 2 / (sizes - 1)).sum(), 0.975)
    return float(100 * quantile * math.sqrt(variances.sum()))


def video_interval(correct: np.ndarray, videos: np.ndarray, classes: np.ndarray, groups: np.ndarray) -> float:
    """How far accuracy would move with other videos of the same classes, however many episodes are run.

    `videos` is (episodes, members), the query last. A group is one unit. The jackknife over all members is
    noisy where most units are in most episodes, so it is held to at least the queries' own share, and to
    Wilson's interval for that many units all answered rightly.
    """
    strata = np.empty(groups.max() + 1, np.int64)
    strata[groups] = classes
    strata[groups[strata[groups] != classes]] = classes.max() + 1  # those that span classes
    strata = np.unique(strata, return_inverse=True)[1]
    variance = max(_jackknife(correct, groups[members], strata) for members in (videos, videos[:, -1:]))
    return 100 * max(Z * math.sqrt(max(variance, 0)), Z**2 / 2 / (len(strata) + Z**2))


def _jackknife(correct: np.ndarray, units: np.ndarray, strata: np.ndarray) -> float:
    """Dropping a unit drops its episodes. What the noise of episodes alone would add is taken off."""
    residuals, sizes, count = correct - correct.mean(), np.bincount(strata), len(correct)
    units = np.sort(units, 1)
    is_first = np.diff(units, axis=1, prepend=-1) > 0
    episodes, units = np.nonzero(is_first)[0], units[is_first]
    influence = np.bincount(units, residuals[episodes], len(strata))
    spread = np.bincount(strata, influence**2) - np.bincount(strata, influence) ** 2 / sizes

    pairs, members = np.unique(strata[units] * count + episodes, return_counts=True)
    owner, episode = np.divmod(pairs, count)  # of each (stratum, episode) that occurs
    noise = np.bincount(owner, residuals[episode] ** 2 * members * (1 - members / sizes[owner]), len(sizes))
    typical = np.bincount(owner, members, len(sizes)) / np.bincount(owner, minlength=len(sizes)).clip(1)
    return ((spread - noise) * sizes * (sizes - 1) / np.maximum(sizes - typical, 0.5) ** 2).sum() / count**2


def pack(shares: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(shares.astype("<f4").tobytes(), 1)).decode()


def unpack(text: str) -> np.ndarray:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), "<f4").astype(float)
