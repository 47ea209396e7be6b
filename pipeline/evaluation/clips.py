"""The videos of one part, in memory as float16 and sorted by class."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from features.cache import FeatureCache
from features.manifest import Entry
from models.pooling import mean_pool, unit

BATCH_FRAMES = 2560


@dataclass(frozen=True)
class Clips:
    ids: list[str]
    labels: list[str]
    clips: list[np.ndarray]  # each (frames, dim)
    views: list[list[np.ndarray]] = field(default_factory=list)  # the same videos, cropped elsewhere

    @classmethod
    def load(
        cls, cache: FeatureCache, entries: Sequence[Entry], views: Sequence[FeatureCache] = ()
    ) -> "Clips":
        ids = [entry.id for entry in entries]
        clips = cache.read(ids)
        others = []
        for view in views:
            present = [video for video in ids if video in view]
            cropped = dict(zip(present, view.read(present), strict=True))
            others.append([cropped.get(video, clip) for video, clip in zip(ids, clips, strict=True)])
        return cls(ids, [entry.label for entry in entries], clips, others)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def dim(self) -> int:
        return self.clips[0].shape[1]

    @cached_property
    def class_names(self) -> list[str]:
        return list(dict.fromkeys(self.labels))

    @cached_property
    def classes(self) -> np.ndarray:
        number = {name: number for number, name in enumerate(self.class_names)}
        return np.array([number[label] for label in self.labels], np.int64)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.classes)

    def subset(self, videos: Sequence[int] | np.ndarray) -> "Clips":
        return Clips(*([column[video] for video in videos] for column in (self.ids, self.labels, self.clips)))  # type: ignore[arg-type]

    def batch(
        self, videos: Sequence[int] | np.ndarray, device: str, rng: np.random.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        """Padded frames and their mask. With `rng`, each video comes in one of its views."""
        sources = [self.clips, *self.views]
        picks = rng.integers(len(sources), size=len(videos)) if rng else np.zeros(len(videos), int)
        clips = [sources[pick][video] for pick, video in zip(picks, videos, strict=True)]
        lengths = np.array([len(clip) for clip in clips])
        padded = np.zeros((len(clips), lengths.max(), self.dim), clips[0].dtype)
        for row, clip in zip(padded, clips, strict=True):
            row[: len(clip)] = clip
        mask = np.arange(lengths.max()) < lengths[:, None]
        return torch.from_numpy(padded).to(device).float(), torch.from_numpy(mask).to(device)

    def batches(self, device: str) -> Iterator[tuple[Tensor, Tensor]]:
        step = max(1, BATCH_FRAMES // max(map(len, self.clips)))
        for start in range(0, len(self), step):
            yield self.batch(range(start, min(start + step, len(self))), device)

    def pooled(self, device: str) -> Tensor:
        """One unit vector a video."""
        return torch.cat([unit(mean_pool(*batch)) for batch in self.batches(device)])
