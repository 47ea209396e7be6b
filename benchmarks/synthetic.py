"""A cache of Kinetics-100's shape, without the half hour of extraction. Its features are generated."""

from pathlib import Path

import numpy as np

from features import thumbnails
from features.shards import Extracted, write_shard
from pipeline.caching.selection import select_videos
from pipeline.runtime.settings import Machine, resolve
from pipeline.runtime.workspace import Workspace

CLASSES, FRAMES, DIM, FACTORS = 100, 10, 2048, 256


def build_cache(folder: Path, per_class: int) -> tuple[Path, Path]:
    """Placeholder files, with non-negative features that are hard to classify. Gives (videos, workdir)."""
    videos, work, rng = folder / "videos", folder / "work", np.random.default_rng(0)
    for label in range(CLASSES):
        (videos / f"class {label}").mkdir(parents=True)
        for number in range(per_class):
            (videos / f"class {label}" / f"{number}.mp4").write_text(f"{label} {number}")
    mixing = rng.standard_normal((FACTORS, DIM), np.float32) / FACTORS**0.5
    centres = 0.28 * rng.standard_normal((CLASSES, FACTORS), np.float32)
    spreads = rng.uniform(0.5, 1.2, FACTORS).astype(
        np.float32
    )  # uneven, so that training has something to learn
    strip = thumbnails.encode(
        [np.kron(rng.integers(256, size=(10, 10, 3), dtype=np.uint8), np.ones((8, 8, 1), np.uint8))] * FRAMES
    )
    dataset = select_videos(Workspace(resolve(Machine, {"workdir": work})), {"videos": videos})
    for fill in dataset.needs():
        fill.prepare.run()
        for shard in fill.shards:
            rows = []
            for fingerprint in shard.members:
                item = fill.files.by_fingerprint[fingerprint]
                video = centres[int(item.label.split()[1])] + spreads * rng.standard_normal(
                    FACTORS, np.float32
                )
                frames = video + 0.5 * rng.standard_normal((FRAMES, FACTORS), np.float32)
                rows.append(
                    (item.id, fingerprint, Extracted((frames @ mixing).clip(0), np.arange(FRAMES), strip))
                )
            write_shard(shard.path, rows)
    dataset.run()
    return videos, work
