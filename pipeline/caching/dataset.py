"""The last job of stage 1, and the handle that stage 2 reads through."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from features.backbones.files import BackboneFiles
from features.backbones.naming import backbone_named
from features.cache import FeatureCache
from features.catalogue import MOTION, stream_names
from features.errors import UserError
from features.manifest import PARTS, Entry, Manifest, current_path
from features.recipe import Recipe
from features.storage import digest, holds, write_file
from pipeline.caching.coverage import coverage, describe_coverage, usable_entries
from pipeline.caching.extraction import FillStore
from pipeline.caching.fingerprinting import Fingerprinted
from pipeline.caching.precision import precision_for
from pipeline.caching.settings import Extraction
from pipeline.runtime.escaping import csv_text, one_line
from pipeline.runtime.jobs import Job
from pipeline.runtime.messages import counted, log
from pipeline.runtime.outputs import Outputs
from pipeline.runtime.workspace import Workspace

SKIPPED = "skipped.csv"
NAMED = 5  # files that a line of the summary names


def recipe_for(space: Workspace, extraction: Extraction, media: str = "video") -> Recipe:
    names, framing = stream_names(extraction.backbone), extraction.framing
    if media == "image" and MOTION in names:
        if names == [MOTION]:
            raise UserError("Images have no motion. Pass another --backbone for --images.")
        log.info("Images have no motion, so that stream is left out for them.")
        names.remove(MOTION)
    backbone = backbone_named("+".join(names), extraction.weights, extraction.image_size)
    precision = precision_for(space, extraction.precision, backbone)
    if media == "image":
        return Recipe(backbone, media, precision, "pillow", frames=1, framing=framing)
    frames = 0 if extraction.fps else extraction.frames
    return Recipe(backbone, media, precision, extraction.decoder, frames, extraction.fps, framing=framing)


def views_of(manifest: Manifest) -> list[Manifest]:
    """The training videos again, under each random crop."""
    numbers = range(1, manifest.origin.get("views", 0) + 1)
    return [manifest.variant(replace(manifest.recipe, view=view), "train") for view in numbers]


class Dataset(Job):
    """Without `files`, everything is taken to be cached already."""

    def __init__(
        self,
        space: Workspace,
        manifest: Manifest,
        files: Fingerprinted | None = None,
        weights: Path | None = None,
        *,
        after: Job | None = None,
        is_current: bool = False,
    ) -> None:
        self.space, self.manifest, self.files = space, manifest, files
        self._text = manifest.text()
        self.path = space.root / "datasets" / f"{digest(self._text)}.json"
        self._copies = [self.path, current_path(space.root)] if is_current else [self.path]
        self._fills = []
        if files:
            wanted = [manifest, *views_of(manifest)]
            self._fills = [FillStore(space, files, one.entries, one.recipe, weights, after) for one in wanted]
        self.key = digest(self.path.stem, is_current, [fill.key for fill in self._fills])
        self._is_done = False

    def needs(self) -> Sequence[FillStore]:
        return self._fills

    def done(self) -> bool:
        # Remembered, since another run on this folder may since have made its own data set current.
        self._is_done = self._is_done or (
            self.is_cached() and all(holds(path, self._text) for path in self._copies)
        )
        return self._is_done

    def is_cached(self) -> bool:
        return "cache" in vars(self) or all(fill.done() for fill in self._fills)

    def work(self) -> None:
        if not self.cache:
            _write_skipped(self.space, [self])
            (video, reason), count = next(iter(self.cache.skipped.items())), len(self.cache.skipped)
            if count == 1:
                raise UserError(f"The only file of {self.manifest.name} is not readable ({video}: {reason}).")
            raise UserError(
                f"None of the {count:,} files of {self.manifest.name} is readable "
                f"({video}: {reason}). {skipped_path(self.space)} has every reason."
            )
        for path in self._copies:
            write_file(path, self._text)

    @cached_property
    def cache(self) -> FeatureCache:
        return FeatureCache(self.space.root, self.manifest)

    @cached_property
    def views(self) -> list[FeatureCache]:
        return [FeatureCache(self.space.root, view) for view in views_of(self.manifest)]

    @cached_property
    def content_keys(self) -> dict[str, str]:
        """For each part, a digest of all that its features depend on."""
        usable = usable_entries(self.cache)
        keys = {}
        for part in (*PARTS, ""):
            entries = [entry for entry in usable if entry.part == part]
            streams = [self._content_key(cache, entries) for cache in self.cache.streams.values()]
            keys[part] = digest(streams) if len(streams) > 1 else streams[0]
        return keys

    def log_coverage(self) -> None:
        manifest, cache, classes = self.manifest, self.cache, coverage(self.cache)
        for part in (*PARTS, ""):
            if any(row.part == part for row in classes):
                log.info("  %s", describe_coverage(classes, part, limit=None))
        if cache.notes:
            notes = [f"{video} ({note})" for video, note in cache.notes.items()]
            log.warning("  %s read despite a fault: %s.", counted(len(notes), "video"), _some(notes))
        if others := self.files and self.files.collection.passed_over:
            names = [os.path.basename(path) for path in others]
            kind = "images" if manifest.recipe.media == "image" else "videos"
            log.info(
                "  %s passed over, as not %s: %s.", counted(len(names), "other file"), kind, _some(names)
            )
        reasons = f" (reasons in {skipped_path(self.space)})" if cache.skipped else ""
        cached = f"{len(cache):,} cached ({manifest.recipe.describe()})"
        log.info("%s: %s, %s skipped%s.", manifest.name, cached, f"{len(cache.skipped):,}", reasons)

    def _content_key(self, stream: FeatureCache, entries: list[Entry]) -> str:
        (recipe,) = stream.manifest.recipe.streams()
        about = BackboneFiles(recipe.backbone, self.space.root).describe() if recipe.has_network else {}
        # A row that replaces one of the first release's has other features under the same fingerprint.
        newer = [entry.id for entry in entries if entry.id not in stream.released]
        return digest(recipe, about.get("checksum", ""), entries, *([newer] if newer else []))


def skipped_file(datasets: Sequence[Dataset]) -> dict[str, str]:
    rows = [row for data in datasets for row in data.cache.skipped.items()]
    return {SKIPPED: csv_text(("video", "reason"), rows)}


def skipped_path(space: Workspace) -> Path:
    return Outputs(space.root, "skipped").path(SKIPPED)


def _write_skipped(space: Workspace, datasets: Sequence[Dataset]) -> None:
    outputs, path = Outputs(space.root, "skipped"), space.root / SKIPPED
    is_ours = space.stored("datasets") and path.is_file() and path.read_bytes().startswith(b"video,reason\n")
    outputs.make_way([path] if is_ours else [])
    outputs.replace(skipped_file(datasets))


def _some(texts: Sequence[str]) -> str:
    more = f" and {len(texts) - NAMED:,} more" if len(texts) > NAMED else ""
    return one_line(", ".join(texts[:NAMED])) + more


class Stage1(Job):
    """Cache some data sets, and say what was skipped."""

    def __init__(self, space: Workspace, datasets: Sequence[Dataset], use: str = "") -> None:
        self.space, self.datasets, self._use = space, datasets, use
        self.key = digest([data.key for data in datasets])
        self._written = Outputs(space.root, "skipped")

    def needs(self) -> Sequence[Job]:
        return self.datasets

    def done(self) -> bool:
        return all(data.done() for data in self.datasets) and self._written.holds(skipped_file(self.datasets))

    def work(self) -> None:
        _write_skipped(self.space, self.datasets)

    def lock_name(self) -> str:
        return SKIPPED  # every run on this work folder writes the same file

    def outputs(self) -> dict[str, Path]:
        manifests = {f"manifest-{n}" if n else "manifest": data.path for n, data in enumerate(self.datasets)}
        return manifests | {"skipped": skipped_path(self.space)}

    def report(self) -> None:
        if self._use:
            self.space.note_use(self._use, [data.path for data in self.datasets])
        for data in self.datasets:
            data.log_coverage()
