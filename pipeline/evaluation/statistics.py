"""Intervals, all 95% and in percentage points."""

import math

import numpy as np

Z = 1.96


def interval(values: np.ndarray) -> float:
    return 100 * Z * float(np.std(values, ddof=1)) / math.sqrt(len(values))


def small_sample_interval(percentages: list[float]) -> float | None:
    from scipy.special import stdtrit

    n = len(percentages)
    return float(stdtrit(n - 1, 0.975) * np.std(percentages, ddof=1) / math.sqrt(n)) if n > 1 else None


def video_interval(correct: np.ndarray, videos: np.ndarray, classes: np.ndarray) -> float:
    """How far accuracy would move with other videos of the same classes, however many episodes are run.

    `videos` is (episodes, members). This is a jackknife over the videos of each class, in which
    dropping a video drops its episodes, less what the noise of episodes alone would contribute.
    """
    residuals, sizes = correct - correct.mean(), np.bincount(classes)
    influence = np.bincount(videos.ravel(), np.repeat(residuals, videos.shape[1]), len(classes))
    spread = np.bincount(classes, influence**2) - np.bincount(classes, influence) ** 2 / sizes

    pairs, members = np.unique(
        classes[videos] * len(correct) + np.arange(len(correct))[:, None], return_counts=True
    )
    owner, episode = np.divmod(pairs, len(correct))  # of each (class, episode) that occurs
    noise = np.bincount(owner, residuals[episode] ** 2 * members * (1 - members / sizes[owner]), len(sizes))
    typical = np.bincount(owner, members, len(sizes)) / np.bincount(owner, minlength=len(sizes)).clip(1)
    variance = ((spread - noise) * sizes * (sizes - 1) / np.maximum(sizes - typical, 0.5) ** 2).sum()
    return 100 * Z * math.sqrt(max(variance, 0)) / len(correct)


def pack(bits: np.ndarray) -> str:
    return np.packbits(bits).tobytes().hex()


def unpack(text: str, count: int) -> np.ndarray:
    return np.unpackbits(np.frombuffer(bytes.fromhex(text), np.uint8), count=count).astype(float)
