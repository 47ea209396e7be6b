"""The two image sets of the second paper, as data sets to cache."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from features.errors import UserError
from pipeline.caching.dataset import Dataset
from pipeline.caching.selection import plain_dataset, remembered_extraction
from pipeline.data.external import Labels, read_external, read_images
from pipeline.data.settings import Images, Source
from pipeline.runtime.settings import names_of, resolve
from pipeline.runtime.workspace import Workspace


@dataclass(frozen=True)
class ImageSets:
    novel: Dataset
    external: Dataset
    labels: dict[str, Labels]  # of the external images, by source


def wants_images(given: Mapping[str, Any]) -> bool:
    return "images" in given or "external" in given


def wants_videos(given: Mapping[str, Any]) -> bool:
    return not wants_images(given) or "videos" in given


def select_images(space: Workspace, given: Mapping[str, Any]) -> ImageSets:
    settings, extraction = resolve(Images, given), remembered_extraction(space, given)
    if not (settings.images and settings.external):
        raise UserError("--images DIR (the novel classes) and --external DIR (the memory) go together.")
    if not wants_videos(given) and (unused := [name for name in names_of(Source) if name in given]):
        raise UserError(f"{unused[0]} applies to videos, and --images alone uses none. Add --videos.")
    external = read_external(settings.external, space.root)
    novel = plain_dataset(space, read_images(settings.images, space.root), extraction, "image")
    # A copy of a novel image in the external memory would hand the model its queries.
    copies = {entry.fingerprint for entry in novel.manifest.entries}
    outside = plain_dataset(space, external.collection, extraction, "image", leave_out=copies)
    return ImageSets(novel, outside, {"given": external.given, "machine": external.machine})
