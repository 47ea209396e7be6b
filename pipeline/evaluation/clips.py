"""The videos of one part, in memory as float16 and sorted by class."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from features.cache import FeatureCache
from features.manifest import Entry
from pipeline.evaluation.sampling import Sampler

if TYPE_CHECKING:  # labelling reads Clips without loading torch
    from torch import Tensor

BATCH_FRAMES = 2560


@dataclass(frozen=True)
class Clips:
    ids: list[str]
    labels: list[str]
    clips: list[np.ndarray]  # each (frames, dim)
    views: list[list[np.ndarray]] = field(default_factory=list)  # the same videos, cropped elsewhere
    groups: list[str] = field(default_factory=list)  # each video's source; "" or no list for none
    streams: dict[str, int] = field(default_factory=dict)  # the widths that add up to `dim`, in order
    embed_classes: Callable[[list[str]], dict[str, np.ndarray]] | None = None

    @classmethod
    def load(cls, cache: FeatureCache, entries: Sequence[Entry], views: Sequence[FeatureCache] = ()) -> Clips:
        ids = [entry.id for entry in entries]
        clips = cache.read(ids)
        others = []
        for view in views:
            present = [video for video in ids if video in view]
            cropped = dict(zip(present, view.read(present), strict=True))
            others.append([cropped.get(video, clip) for video, clip in zip(ids, clips, strict=True)])
        return cls(
            ids, [entry.label for entry in entries], clips, others, streams=cache.widths if ids else {}
        )

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def dim(self) -> int:
        return self.clips[0].shape[1]

    @cached_property
    def class_names(self) -> list[str]:
        return list(dict.fromkeys(self.labels))

    @cached_property
    def sampler(self) -> Sampler:
        return Sampler(self.labels, self.groups)

    @property
    def classes(self) -> np.ndarray:
        return self.sampler.classes

    @property
    def sizes(self) -> np.ndarray:
        return self.sampler.sizes

    @cached_property
    def name_vectors(self) -> dict[str, np.ndarray]:
        """(classes, width) for each stream that has a text tower."""
        return self.embed_classes(self.class_names) if self.embed_classes else {}

    def subset(self, videos: Sequence[int] | np.ndarray) -> Clips:
        columns = {name: getattr(self, name) for name in ("ids", "labels", "clips", "groups")}
        chosen: dict[str, Any] = {name: [rows[n] for n in videos] for name, rows in columns.items() if rows}
        return replace(self, views=[], **chosen)

    def batch(
        self, videos: Sequence[int] | np.ndarray, device: str, rng: np.random.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        """Padded frames and their mask. With `rng`, each video comes in one of its views."""
        import torch

        sources = [self.clips, *self.views]
        picks = rng.integers(len(sources), size=len(videos)) if rng else np.zeros(len(videos), int)
        clips = [sources[pick][video] for pick, video in zip(picks, videos, strict=True)]
        lengths = np.array([len(clip) for clip in clips])
        padded = np.zeros(
            (len(clips), lengths.max(), self.dim), np.result_type(*{clip.dtype for clip in clips})
        )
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
        import torch

        from models.pooling import mean_pool, unit

        return torch.cat([unit(mean_pool(*batch)) for batch in self.batches(device)])
