"""What a work folder remembers: the videos, split and extraction settings that it was last given."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from features.errors import DamagedError, UserError
from features.manifest import Manifest, current_path
from features.recipe import Recipe
from pipeline.caching.dataset import views_of
from pipeline.runtime.escaping import one_line
from pipeline.runtime.messages import log
from pipeline.runtime.workspace import Workspace

DEMO_NAME = "generated demo"
SHAPES_RANDOM_SPLIT = ("classes", "videos_per_class", "annotations", "split_seed")
OF_THE_BACKBONE = ("weights", "image_size")
# Choosing one of these anew cancels the remembered values that only made sense with the old one.
CANCELS = {
    "frames": ("fps",),
    "backbone": OF_THE_BACKBONE,
    "split": SHAPES_RANDOM_SPLIT,
    **dict.fromkeys(SHAPES_RANDOM_SPLIT, ("split",)),
}
Given = Mapping[str, Any]


def on_top_of(remembered: Given, chosen: Given) -> dict[str, Any]:
    cancelled = {old for new in chosen if chosen[new] != remembered.get(new) for old in CANCELS.get(new, ())}
    kept = {name: value for name, value in remembered.items() if value is not None and name not in cancelled}
    return kept | dict(chosen)


def stored_current(space: Workspace) -> Manifest | None:
    with suppress(FileNotFoundError, DamagedError):
        return Manifest.read(current_path(space.root))
    return None


def current_manifest(space: Workspace) -> Manifest | None:
    """current.json, or its copy under datasets/ if it is lost. None in a folder that never had one."""
    if current := stored_current(space):
        return current
    path, copies = current_path(space.root), dict(_earlier(space))
    fate = f"{path} is {'damaged' if path.exists() else 'missing'}"
    if len(copies) == 1:
        log.warning("%s; using its copy, datasets/%s.", fate, *copies)
        return next(iter(copies.values()))
    if copies or path.exists():
        choices = "".join(
            one_line(f"datasets/{name}: {copy.name}; split: {copy.split}; {copy.recipe.describe()}") + "\n"
            for name, copy in copies.items()
        )
        advice = f", or copy one of these over it (the latest is first):\n{choices}" if copies else "."
        raise UserError(f"{fate}. Give --videos and --split again, which extracts nothing twice{advice}")
    return None


def manifests(space: Workspace) -> Iterator[Manifest]:
    """Every data set that was ever current, the latest first."""
    if current := stored_current(space):
        yield current
    yield from (manifest for _, manifest in _earlier(space))


def last_given(space: Workspace, folder: str, is_imported: bool = False) -> Given:
    """The settings that this very folder of videos, or of arrays, last had."""
    for manifest in manifests(space):
        is_same = os.path.realpath(manifest.origin["videos"]) == os.path.realpath(folder)
        if is_same and (manifest.recipe.media == "imported") == is_imported:
            return manifest.origin
    return {}


def holds_real_data(space: Workspace, demo_recipe: Recipe) -> bool:
    """Whether anything but the demo was ever cached here, even in part."""
    of_demo = [demo_recipe] if (space.root / "demo").exists() else []
    for path in space.stored("datasets"):
        with suppress(DamagedError):
            if (manifest := Manifest.read(path)).name != DEMO_NAME:
                return True
            of_demo += [manifest.recipe, *(view.recipe for view in views_of(manifest))]
    folders = {stream.folder(space.root) for recipe in of_demo for stream in recipe.streams()}
    return not folders.issuperset(space.stored("features"))


def _earlier(space: Workspace) -> Iterator[tuple[str, Manifest]]:
    for path in sorted(space.stored("datasets"), key=lambda path: -path.stat().st_mtime):
        with suppress(DamagedError):
            manifest = Manifest.read(path)
            if "videos" in manifest.origin and manifest.name != DEMO_NAME:
                yield path.name, manifest
