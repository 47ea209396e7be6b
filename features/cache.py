"""Read cached features by video id."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from features.errors import UserError
from features.manifest import Manifest, current_path
from features.shards import read_rows
from features.store import Store


class FeatureCache(Mapping[str, np.ndarray]):
    """A read-only mapping from "class/file stem" to a float32 (frames, dim) array.

    Under `A+B` the array joins the streams, and `streams` holds each as it was cached.
    """

    def __init__(self, workdir: Path, manifest: Manifest) -> None:
        self.manifest = manifest
        self._places: dict[str, tuple[Path, int]] = {}  # in the first stream
        self.skipped: dict[str, str] = {}  # reasons, by id
        self.notes: dict[str, str] = {}  # what was wrong with videos that were still read, by id
        self.released: set[str] = set()  # ids whose features the first release extracted
        recipes = manifest.recipe.streams()
        self._joined = {
            recipe.backbone.name: FeatureCache(workdir, replace(manifest, recipe=recipe))
            for recipe in (recipes if len(recipes) > 1 else ())
        }
        if self._joined:
            self._take_common(list(self._joined.values()))
        else:
            self._take_stored(Store(workdir, recipes[0]))

    @classmethod
    def open(cls, workdir: str | Path) -> FeatureCache:
        """The cache that stage 1 last built in a work folder."""
        workdir = Path(workdir).expanduser()
        if not current_path(workdir).exists():
            raise UserError(
                f"{workdir} holds no cache. Build one with `fewshot-video extract-features --videos DIR`."
            )
        return cls(workdir, Manifest.read(current_path(workdir)))

    def __getitem__(self, video: str) -> np.ndarray:
        return self._read_one(video, "features").astype(np.float32)

    def __contains__(self, video: object) -> bool:
        return video in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    @property
    def streams(self) -> dict[str, FeatureCache]:
        """Each backbone's own cache, by its name, in the order of their columns."""
        return self._joined or {self.manifest.recipe.backbone.name: self}

    @cached_property
    def widths(self) -> dict[str, int]:
        return {name: cache[next(iter(self))].shape[1] for name, cache in self.streams.items()}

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
            values: Iterator[np.ndarray] = read_rows(path, rows, column)
            if self._joined and column == "features":
                _, *others = self._joined.values()
                ids = [videos[position] for position in positions]
                values = map(join, zip(values, *(other.read(ids) for other in others), strict=True))
            yield from zip(positions, values, strict=True)

    def read(self, videos: Sequence[str], column: str = "features") -> list[np.ndarray]:
        found = dict(self.stream(videos, column))
        return [found[position] for position in range(len(videos))]

    def _read_one(self, video: str, column: str) -> np.ndarray:
        return self.read([video], column)[0]

    def _take_stored(self, store: Store) -> None:
        for entry in self.manifest.entries:
            if entry.fingerprint in store.places:
                self._places[entry.id] = store.places[entry.fingerprint]
                if entry.fingerprint in store.notes:
                    self.notes[entry.id] = store.notes[entry.fingerprint]
                if entry.fingerprint in store.released:
                    self.released.add(entry.id)
            elif entry.problem or entry.fingerprint in store.failures:
                self.skipped[entry.id] = entry.problem or store.failures[entry.fingerprint].reason
            else:
                cause = f"{store.damaged[0]} is damaged" if store.damaged else "a shard is missing"
                raise UserError(
                    f"The cache has lost the features of {entry.id}: {cause}. "
                    "Run ExtractFeatures with --videos to rebuild it."
                )

    def _take_common(self, streams: list[FeatureCache]) -> None:
        for stream in streams:
            self.skipped |= stream.skipped
            self.notes |= stream.notes
        self._places = {video: at for video, at in streams[0]._places.items() if video not in self.skipped}


def join(streams: Sequence[np.ndarray]) -> np.ndarray:
    """One clip's streams side by side, each with as many rows as the first, and rows of length about 1."""
    scaled = []
    for rows in streams:
        even = _resampled(rows.astype(np.float64), len(streams[0]))
        scaled.append(even / max(np.sqrt(np.square(even).sum(1).mean()), 1e-12))
    return np.hstack(scaled).astype(np.float16)


def _resampled(rows: np.ndarray, count: int) -> np.ndarray:
    """Each new row is the mean of the old ones over its stretch of time, so the clip's mean is kept."""
    if len(rows) == count:
        return rows
    borders = np.linspace(0, len(rows), count + 1)
    inside = np.minimum(borders.astype(int), len(rows) - 1)
    sums = rows.cumsum(0)[inside] - (inside + 1 - borders)[:, None] * rows[inside]  # up to each border
    return np.diff(sums, axis=0) * count / len(rows)
