"""Cached chunks as one row of steps in time, from which a window of any length can be cut."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from features.catalogue import frame_multiple
from features.fingerprints import span_fingerprint
from features.recipe import Recipe
from features.shards import read_rows
from features.store import Store
from models.head.streams import MOTION, pool, squared_norms
from pipeline.locating.recordings import Span, Stretch

Rows = dict[str, np.ndarray]  # by stream
UNMIXING = 1.5  # times a row's difference from the mean of its run
POOLED_ROWS = 4096  # at once


@dataclass(frozen=True)
class Windows:
    pooled: Rows  # (windows, width)
    motion: np.ndarray  # how much moves in each; zeros without that stream

    @classmethod
    def stacked(cls, parts: Sequence[Windows]) -> Windows:
        streams = parts[0].pooled if parts else ()
        pooled = {name: np.concatenate([part.pooled[name] for part in parts]) for name in streams}
        return cls(pooled, np.concatenate([np.zeros(0), *(part.motion for part in parts)]))


@dataclass(frozen=True)
class Track:
    rows: Rows  # (steps, rows in a step, dim)

    def __len__(self) -> int:
        return len(next(iter(self.rows.values())))

    def windows(self, starts: np.ndarray, width: int) -> Windows:
        """A track shorter than `width` steps is its own window."""
        steps = starts[:, None] + np.arange(min(width, len(self)))
        n_rows = steps.size * sum(rows.shape[1] for rows in self.rows.values())
        parts = []
        for batch in np.array_split(steps, min(len(steps), 1 + n_rows // POOLED_ROWS)):
            cut = {
                name: rows[batch].reshape(len(batch), -1, rows.shape[-1]).astype(np.float32)
                for name, rows in self.rows.items()
            }
            motion = np.sqrt(squared_norms(cut[MOTION])).mean(1) if MOTION in cut else np.zeros(len(batch))
            parts.append(Windows({name: pool(name, rows) for name, rows in cut.items()}, motion))
        return Windows.stacked(parts)


class Tracks:
    """Reads a recipe's stores. A step is one frame of the recipe's rate."""

    def __init__(self, workdir: Path, recipe: Recipe) -> None:
        assert recipe.fps
        self.rate = recipe.fps
        self._stores = {stream.backbone.name: Store(workdir, stream) for stream in recipe.streams()}
        self._per_step = {one.backbone.name: round((one.fps or 0) / self.rate) for one in recipe.streams()}

    def steps(self, seconds: float) -> int:
        return max(1, round(seconds * self.rate))

    def readable(self, stretch: Stretch) -> list[Stretch]:
        """Its unbroken runs of cached chunks."""
        runs: list[Span] = []
        for start, end in stretch.chunks:
            fingerprint = span_fingerprint(stretch.fingerprint, (start, end))
            if all(fingerprint in store.places for store in self._stores.values()):
                runs.append((runs.pop()[0] if runs and runs[-1][1] == start else start, end))
        return [stretch.within(*run) for run in runs]

    def read(self, stretch: Stretch) -> Track:
        """All of its chunks must be cached."""
        prints = [span_fingerprint(stretch.fingerprint, chunk) for chunk in stretch.chunks]
        chunks = {name: _read(store, prints) for name, store in self._stores.items()}
        return self._on_steps(chunks, stretch.chunks, (stretch.start, stretch.end))

    def of_clip(self, rows: Rows, seconds: float) -> Track:
        """From a clip's evenly spaced rows, however many."""
        return self._on_steps({name: [one] for name, one in rows.items()}, ((0, seconds),), (0, seconds))

    def _on_steps(self, chunks: Mapping[str, list[np.ndarray]], spans: tuple[Span, ...], span: Span) -> Track:
        """Each place in a step takes the row whose stretch of time it falls in."""
        steps, borders = self.steps(span[1] - span[0]), [spans[0][0], *(end for _, end in spans)]
        picked = {}
        for name, arrays in chunks.items():
            times = np.linspace(*span, 2 * steps * self._per_step[name] + 1)[1::2]
            rows = _unmixed(np.concatenate(arrays), frame_multiple(name))
            firsts = np.cumsum([0, *map(len, arrays)])
            places = np.interp(times, borders, firsts).astype(int).clip(max=len(rows) - 1)
            picked[name] = rows[places].reshape(steps, self._per_step[name], -1)
        return Track(picked)


def _unmixed(rows: np.ndarray, run: int) -> np.ndarray:
    """A video model blends the frames of a run, and so smears an event over it. This parts them again."""
    if run == 1 or len(rows) % run:  # a model's name only suggests its run
        return rows
    runs = rows.astype(np.float32).reshape(-1, run, rows.shape[-1])
    return (runs + UNMIXING * (runs - runs.mean(1, keepdims=True))).reshape(rows.shape)


def _read(store: Store, fingerprints: list[str]) -> list[np.ndarray]:
    by_shard: dict[Path, list[int]] = defaultdict(list)
    for fingerprint in fingerprints:
        by_shard[store.places[fingerprint][0]].append(store.places[fingerprint][1])
    found = {
        (path, row): values
        for path, rows in by_shard.items()
        for row, values in zip(rows, read_rows(path, rows), strict=True)
    }
    return [found[store.places[fingerprint]] for fingerprint in fingerprints]
