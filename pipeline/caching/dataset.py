"""The last job of stage 1, and the handle that stage 2 reads through."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from features.backbones.files import BackboneFiles
from features.cache import FeatureCache
from features.errors import UserError
from features.fingerprints import fingerprint
from features.manifest import PARTS, Manifest, current_path
from features.recipe import Backbone, Recipe
from features.storage import digest, holds, write_file
from pipeline.caching.coverage import coverage, describe_coverage, usable_entries
from pipeline.caching.extraction import FillStore
from pipeline.caching.files import Files
from pipeline.caching.preparation import PrepareBackbone
from pipeline.caching.settings import Extraction
from pipeline.runtime.escaping import csv_text
from pipeline.runtime.jobs import Job
from pipeline.runtime.workspace import Workspace, log


def recipe_for(extraction: Extraction, media: str = "video") -> Recipe:
    if extraction.weights and not extraction.weights.is_file():
        raise UserError(f"--weights {extraction.weights} is not a file.")
    weights = fingerprint(extraction.weights) if extraction.weights else ""
    backbone = Backbone(extraction.backbone, weights, extraction.image_size)
    if media == "image":
        return Recipe(backbone, media, extraction.precision, "pillow", frames=1)
    frames = 0 if extraction.fps else extraction.frames
    return Recipe(backbone, media, extraction.precision, extraction.decoder, frames, extraction.fps)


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
        files: Files | None = None,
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
            prepare = PrepareBackbone(space, files, manifest.recipe, weights, after)
            wanted = [manifest, *views_of(manifest)]
            self._fills = [FillStore(space, files, part.entries, part.recipe, prepare) for part in wanted]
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
            write_file(self.space.root / "skipped.csv", skipped_text([self]))
            video, reason = next(iter(self.cache.skipped.items()))
            raise UserError(
                f"None of the {len(self.cache.skipped):,} files of {self.manifest.name} is readable "
                f"({video}: {reason}). {self.space.root / 'skipped.csv'} has every reason."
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
        recipe = self.manifest.recipe
        backbone = BackboneFiles(recipe.backbone, self.space.root)
        weights = backbone.describe()["checksum"] if backbone.description.exists() else ""
        usable = usable_entries(self.cache)
        return {
            part: digest(recipe, weights, [entry for entry in usable if entry.part == part])
            for part in (*PARTS, "")
        }

    def log_coverage(self) -> None:
        manifest, classes = self.manifest, coverage(self.cache)
        for part in (*PARTS, ""):
            if any(row.part == part for row in classes):
                log.info("  %s", describe_coverage(classes, part, limit=None))
        log.info(
            "%s: %s cached (%s), %s skipped%s.",
            *(
                manifest.name,
                f"{len(self.cache):,}",
                manifest.recipe.describe(),
                f"{len(self.cache.skipped):,}",
            ),
            f" (reasons in {self.space.root / 'skipped.csv'})" if self.cache.skipped else "",
        )


def skipped_text(datasets: Sequence[Dataset]) -> str:
    return csv_text(("video", "reason"), [row for data in datasets for row in data.cache.skipped.items()])


class Stage1(Job):
    """Cache some data sets, and say what was skipped."""

    def __init__(self, space: Workspace, datasets: Sequence[Dataset], use: str = "") -> None:
        self.space, self.datasets, self._use = space, datasets, use
        self.key = digest([data.key for data in datasets])
        self._skipped = space.root / "skipped.csv"

    def needs(self) -> Sequence[Job]:
        return self.datasets

    def done(self) -> bool:
        return all(data.done() for data in self.datasets) and holds(
            self._skipped, skipped_text(self.datasets)
        )

    def work(self) -> None:
        write_file(self._skipped, skipped_text(self.datasets))

    def report(self) -> None:
        if self._use:
            self.space.note_use(self._use, [data.path for data in self.datasets])
        for data in self.datasets:
            data.log_coverage()
