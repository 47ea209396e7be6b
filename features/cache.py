"""Read cached features by video id."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from features.errors import UserError
from features.manifest import Manifest, current_path
from features.shards import read_rows
from features.store import Store


class FeatureCache(Mapping[str, np.ndarray]):
    """A read-only mapping from "class/file stem" to a float32 (frames, dim) array."""

    def __init__(self, workdir: Path, manifest: Manifest) -> None:
        self.manifest = manifest
        store = Store(workdir, manifest.recipe)
        self._places: dict[str, tuple[Path, int]] = {}
        self.skipped: dict[str, str] = {}  # reasons, by id
        for entry in manifest.entries:
            if entry.fingerprint in store.places:
                self._places[entry.id] = store.places[entry.fingerprint]
            elif entry.problem or entry.fingerprint in store.failures:
                self.skipped[entry.id] = entry.problem or store.failures[entry.fingerprint].reason
            else:
                cause = f"{store.damaged[0]} is damaged" if store.damaged else "a shard is missing"
                raise UserError(
                    f"The cache has lost the features of {entry.id}: {cause}. "
                    "Run ExtractFeatures with --videos to rebuild it."
                )

    @classmethod
    def open(cls, workdir: str | Path) -> "FeatureCache":
        """The cache that stage 1 last built in a work folder."""
        workdir = Path(workdir).expanduser()
        if not current_path(workdir).exists():
            raise UserError(f"{workdir} holds no cache. Build one with `make features VIDEOS=DIR`.")
        return cls(workdir, Manifest.read(current_path(workdir)))

    def __getitem__(self, video: str) -> np.ndarray:
        return self._read_one(video, "features").astype(np.float32)

    def __contains__(self, video: object) -> bool:
        return video in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def times(self, video: str) -> np.ndarray:
        """When each cached frame appears, in seconds after the video's first frame."""
        return self._read_one(video, "times")

    def stream(self, videos: Sequence[str], column: str = "features") -> Iterator[tuple[int, np.ndarray]]:
        """Yield (position in `videos`, stored values), reading each shard once."""
        by_shard: dict[Path, list[int]] = defaultdict(list)
        for position, video in enumerate(videos):
            by_shard[self._places[video][0]].append(position)
        for path, positions in by_shard.items():
            rows = [self._places[videos[position]][1] for position in positions]
            yield from zip(positions, read_rows(path, rows, column), strict=True)

    def read(self, videos: Sequence[str], column: str = "features") -> list[np.ndarray]:
        found = dict(self.stream(videos, column))
        return [found[position] for position in range(len(videos))]

    def _read_one(self, video: str, column: str) -> np.ndarray:
        return self.read([video], column)[0]
