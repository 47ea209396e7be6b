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

    `videos` is (episodes, members). A video's influence is the summed residual of its episodes. The
    variance of influences within each class, less what episode noise alone would give, adds up to
    the first-order variance of the mean.
    """
    residuals = np.repeat(correct - correct.mean(), videos.shape[1])
    influence, noise = (np.bincount(videos.ravel(), residuals**power, len(classes)) for power in (1, 2))
    sizes = np.bincount(classes)
    deviations = influence - (np.bincount(classes, influence) / sizes)[classes]
    variance = (deviations**2 * (sizes / np.maximum(sizes - 1, 1))[classes]).sum() - noise.sum()
    return 100 * Z * math.sqrt(max(variance, 0)) / len(correct)


def pack(bits: np.ndarray) -> str:
    return np.packbits(bits).tobytes().hex()


def unpack(text: str, count: int) -> np.ndarray:
    return np.unpackbits(np.frombuffer(bytes.fromhex(text), np.uint8), count=count).astype(float)
