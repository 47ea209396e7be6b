"""Locate, as a method of the Python classifier."""

import os
import tempfile
from collections.abc import Iterable
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from features.errors import UserError
from features.storage import PARTIAL_SUFFIX
from pipeline.caching.dataset import Dataset
from pipeline.data.collection import Collection, Item
from pipeline.labelling import classifier
from pipeline.labelling.classifier import Videos
from pipeline.locating.locator import Locator
from pipeline.locating.recordings import Footage
from pipeline.locating.settings import FPS, Locating
from pipeline.runtime.messages import log
from pipeline.runtime.settings import resolve

if TYPE_CHECKING:
    import pandas

COLUMNS = {
    "video": str,
    "start": float,
    "end": float,
    "label": str,
    "confidence": float,
    "nearest_example": str,
}


class VideoClassifier(classifier.VideoClassifier):
    __doc__ = classifier.VideoClassifier.__doc__

    def locate(
        self, recordings: Videos, window: float | None = None, shortest: float = 0
    ) -> pandas.DataFrame:
        """A row for each event, with `start` and `end` in seconds. The arguments are Locate's flags.

        `attrs["skipped"]` gives the reason for each recording, or stretch of one, that could not be read.
        """
        import pandas

        core, settings = self._core, resolve(Locating, {"window": window, "shortest": shortest})
        core.check()
        if not core.model.is_default:
            raise UserError("Only the default model, best, locates events. Leave `model` out.")
        # Examples whose files are at hand are sampled as the recordings are; the rest bring their own rows.
        files = {clip: self._example_files.get(clip.fingerprint) for clip in core.examples}
        items = {
            clip: item._replace(id=clip.id, label=clip.label, group=clip.group)
            for clip, item in files.items()
            if item and os.path.exists(item.path)
        }
        extraction = replace(core.extraction, fps=core.extraction.fps or FPS, decoder="pyav")
        with tempfile.TemporaryDirectory(PARTIAL_SUFFIX, ".", core.space.root) as scratch:
            pile = self._collection([(None, recordings)], Path(scratch))
            if not pile.items:
                raise UserError("No recordings were given.")
            footage = Footage(core.space, extraction, pile, list(items.values()))
            for job in footage.dataset.needs():
                job.run_with_needs()
        clips = [clip for clip in core.examples if clip not in items]
        events = Locator(core, footage, settings, clips=clips).find()
        frame = pandas.DataFrame(map(asdict, events), columns=list(COLUMNS)).astype(COLUMNS)
        frame.attrs["skipped"] = footage.dataset.cache.skipped
        for video, fault in (footage.notes | footage.dataset.cache.notes | frame.attrs["skipped"]).items():
            log.warning("%s: %s.", video, fault)
        return frame

    @cached_property
    def _example_files(self) -> dict[str, Item]:
        """By fingerprint."""
        return {}

    def _cached(
        self, videos: Collection | Iterable[tuple[str | None, Videos]], n_known: int | None = None
    ) -> Dataset | None:
        dataset = super()._cached(videos, n_known)
        if dataset and dataset.files and n_known is not None:
            self._example_files.update(dataset.files.by_fingerprint)
        return dataset
