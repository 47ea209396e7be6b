"""Caches of a real data set's size, without the hours of extraction. Their features are generated."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from features.shards import Extracted, write_shard
from features.store import Store
from pipeline.caching.dataset import Dataset

CLASSES, FRAMES, DIM, FACTORS = 100, 10, 2048, 256


def write_arrays(folder: Path, per_class: int) -> Path:
    """Kinetics-100's shape, to be imported: non-negative features that are hard to classify."""
    rng = np.random.default_rng(0)
    mixing = rng.standard_normal((FACTORS, DIM), np.float32) / FACTORS**0.5
    spreads = rng.uniform(0.5, 1.2, FACTORS)  # uneven, so that training has something to learn
    for label, centre in enumerate(0.28 * rng.standard_normal((CLASSES, FACTORS))):
        (folder / f"class {label}").mkdir(parents=True)
        for number in range(per_class):
            video = centre + spreads * rng.standard_normal(FACTORS)
            frames = (video + 0.5 * rng.standard_normal((FRAMES, FACTORS))).astype(np.float32)
            np.save(folder / f"class {label}/{number}.npy", (frames @ mixing).clip(0).astype(np.float16))
    return folder


def fill_like(dataset: Dataset, real: Dataset) -> None:
    """Give each clip of `dataset` the features of one of `real`, with some noise."""
    rng, fingerprints = np.random.default_rng(0), [entry.fingerprint for entry in dataset.manifest.entries]
    for recipe, cache in zip(real.manifest.recipe.streams(), real.cache.streams.values(), strict=True):
        columns = (cache.read(list(cache), column) for column in ("features", "times", "thumbnails"))
        clips = [
            Extracted(values, times, strip.tobytes()) for values, times, strip in zip(*columns, strict=True)
        ]
        for path, members in Store(dataset.space.root, recipe).plan(fingerprints, 64).items():
            rows = []
            for fingerprint in members:
                clip = clips[int(fingerprint, 16) % len(clips)]
                noisy = clip.values * rng.uniform(0.7, 1.3, clip.values.shape[1])
                rows.append((fingerprint, fingerprint, replace(clip, values=noisy)))
            write_shard(path, rows)
