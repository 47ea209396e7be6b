"""Decide which features a run uses: the videos named, the cache remembered, or the demo."""

import itertools
import json
from collections.abc import Container, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from features.errors import UserError
from features.manifest import Manifest, current_path
from features.recipe import Backbone, Recipe
from features.storage import digest, locked, to_json
from features.store import Store
from pipeline.caching.dataset import Dataset, recipe_for, views_of
from pipeline.caching.files import Files
from pipeline.caching.importing import check_widths, find_arrays
from pipeline.caching.settings import Extraction, Importing
from pipeline.data.collection import Collection
from pipeline.data.folders import VIDEO_TYPES, find_files
from pipeline.data.listings import read_annotations, read_lists
from pipeline.data.settings import Source
from pipeline.data.splits import canonical_split, collect, folder_lists, is_folder_split
from pipeline.runtime.settings import names_of, resolve
from pipeline.runtime.workspace import Workspace, log

DEMO_NAME = "generated demo"
DEMO_EXTRACTION = {"frames": 4}
# Choosing one of these anew cancels the remembered values that only made sense with the old one.
CANCELS = {
    "frames": ("fps",),
    "backbone": ("weights", "image_size"),
    "split": ("classes", "videos_per_class", "annotations", "split_seed"),
}
Given = Mapping[str, Any]


def select_videos(space: Workspace, given: Given, demo: bool = False, need_files: bool = False) -> Dataset:
    chosen = _stage1_settings(given)
    if demo and "videos" in chosen:
        raise UserError("--demo uses generated videos, but videos is set too. Leave one of them out.")
    if "videos" in chosen:
        return _from_videos(space, chosen)
    if demo or not current_path(space.root).exists():
        return _demo(space, chosen)
    current = Manifest.read(current_path(space.root))
    wanted = _on_top_of(current.origin, chosen)
    if not need_files and (match := _matching_cache(space, current, wanted, chosen)):
        return Dataset(space, match, is_current=True)
    if current.recipe.media == "imported":
        raise UserError("This cache holds imported features. Run ImportFeatures again, or pass --videos.")
    if not Path(wanted["videos"]).is_dir():
        if not chosen and not need_files:
            Dataset(space, current).cache  # noqa: B018  # names the damaged shard
        asked = ", ".join(f"{name} = {value}" for name, value in chosen.items()) or "this"
        raise UserError(f"The videos are needed for {asked}, and {wanted['videos']} is gone. Pass --videos.")
    return _from_videos(space, wanted)


def import_features(space: Workspace, given: Given) -> Dataset:
    importing, source = resolve(Importing, given), _source(given)
    if importing.features is None:
        raise UserError("ImportFeatures needs --features DIR, a folder of .npy files.")
    arrays = find_arrays(importing.features, importing.suffix)
    files = Files(space, collect(importing.features, arrays, source, space.machine))
    check_widths([item.path for item in files.by_fingerprint.values()])
    origin = _origin(replace(source, videos=importing.features, views=0))
    recipe = Recipe(Backbone("imported"), "imported", decoder="npy", frames=0)
    manifest = Manifest(files.collection.name, recipe, files.entries, files.collection.split, origin)
    return Dataset(space, manifest, files, is_current=True)


def plain_dataset(
    space: Workspace,
    collection: Collection,
    extraction: Extraction,
    media: str,
    leave_out: Container[str] = (),
) -> Dataset:
    """A data set that the work folder does not remember as its own."""
    files = Files(space, collection)
    entries = [entry for entry in files.entries if entry.problem or entry.fingerprint not in leave_out]
    if not entries:
        raise UserError(f"Every file in {collection.root} is also a novel image. Name another folder.")
    manifest = Manifest(collection.name, recipe_for(extraction, media), entries)
    return Dataset(space, manifest, files, extraction.weights)


def remembered_extraction(space: Workspace, given: Given, of_model: Given | None = None) -> Extraction:
    """The given extraction settings, on top of a trained model's, on top of the work folder's cache's."""
    path = current_path(space.root)
    origin = Manifest.read(path).origin if path.exists() else {}
    return resolve(Extraction, _on_top_of(_on_top_of(origin, of_model or {}), _stage1_settings(given)))


def _on_top_of(remembered: Given, chosen: Given) -> dict[str, Any]:
    cancelled = {old for new in chosen if chosen[new] != remembered.get(new) for old in CANCELS.get(new, ())}
    kept = {name: value for name, value in remembered.items() if value is not None and name not in cancelled}
    return kept | dict(chosen)


def _stage1_settings(given: Given) -> dict[str, Any]:
    if "frames" in given and "fps" in given:
        raise UserError("frames and fps are both set. Keep one: a count, or a rate.")
    values = json.loads(to_json(vars(_source(given)) | vars(resolve(Extraction, given))))
    return {name: value for name, value in values.items() if name in given}


def _source(given: Given) -> Source:
    source = resolve(Source, given)
    return replace(source, split=canonical_split(source.split))


def _origin(source: Source, extraction: Extraction | None = None) -> dict[str, Any]:
    settings = vars(source) | (vars(extraction) if extraction else {})
    if extraction and extraction.fps:
        settings["frames"] = None
    return json.loads(to_json(settings)) | {"lists": _lists_digest(source)}


def _lists_digest(source: Source) -> str:
    if is_folder_split(source.split):
        return digest(read_lists(folder_lists(source.split)))
    return digest(read_annotations([source.annotations])) if source.annotations else ""


def _from_videos(space: Workspace, settings: Given, name: str = "") -> Dataset:
    source, extraction = _source(settings), resolve(Extraction, settings)
    assert source.videos
    recipe = recipe_for(extraction)
    found = find_files(source.videos, VIDEO_TYPES, space.root)
    files = Files(space, collect(source.videos, found, source, space.machine))
    origin = _origin(source, extraction)
    manifest = Manifest(name or files.collection.name, recipe, files.entries, files.collection.split, origin)
    return Dataset(space, manifest, files, extraction.weights, is_current=not name)


def _demo(space: Workspace, chosen: Given) -> Dataset:
    from pipeline.data.demo import generate

    if {"split", "annotations"} & set(chosen) and chosen.get("split") != "random":
        raise UserError("--split and --annotations need --videos DIR: this work folder has no cache yet.")
    log.info("Using the generated demo set and its light preset. Pass --videos DIR for your own videos.")
    folder = space.root / "demo"
    with locked(space.lock("demo")):
        generate(folder)
    return _from_videos(space, DEMO_EXTRACTION | dict(chosen) | {"videos": folder}, DEMO_NAME)


def _matching_cache(space: Workspace, current: Manifest, wanted: Given, chosen: Given) -> Manifest | None:
    """A whole cache with the wanted settings, found without reading any video."""
    match = _matching_listing(space, current, _source(wanted), chosen)
    if match is None:
        return None
    settings = {name: current.origin[name] for name in names_of(Extraction) if name in current.origin}
    recipe = current.recipe
    if set(chosen) & {*names_of(Extraction), "views"}:
        if recipe.media == "imported":
            return None
        extraction = resolve(Extraction, wanted)
        if extraction.weights and "weights" not in chosen:  # the remembered file itself may be gone
            recipe = recipe_for(replace(extraction, weights=None))
            recipe = replace(
                recipe, backbone=replace(recipe.backbone, weights=current.recipe.backbone.weights)
            )
        else:
            recipe = recipe_for(extraction)
        settings = json.loads(to_json(extraction)) | {"frames": recipe.frames or None}
    match = replace(match, recipe=recipe, origin=match.origin | settings | {"views": _source(wanted).views})
    return match if all(is_whole(space, part) for part in [match, *views_of(match)]) else None


def _matching_listing(space: Workspace, current: Manifest, source: Source, chosen: Given) -> Manifest | None:
    lists = _lists_digest(source) if {"split", "annotations"} & set(chosen) else current.origin["lists"]
    # Lists are compared by content, so that they may move along with the work folder.
    ignored = ("views", "split", "annotations") if lists else ("views",)
    expected = {name: value for name, value in json.loads(to_json(source)).items() if name not in ignored}
    # While the videos are there, they say more about another split than an old listing does.
    saved = [] if Path(current.origin["videos"]).is_dir() else space.stored("datasets")
    saved.sort(key=lambda path: -path.stat().st_mtime)
    for manifest in itertools.chain([current], map(Manifest.read, saved)):
        if manifest.origin.items() >= (expected | {"lists": lists}).items():
            return manifest
    return None


def is_whole(space: Workspace, manifest: Manifest) -> bool:
    store = Store(space.root, manifest.recipe)
    return all(store.has_tried(entry.fingerprint) for entry in manifest.entries if entry.fingerprint)
