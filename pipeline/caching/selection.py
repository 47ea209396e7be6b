"""Decide which features a run uses: the videos named, the cache remembered, or the demo."""

import itertools
import json
from collections.abc import Container
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from features.errors import UserError
from features.manifest import Manifest
from features.recipe import RESNET50, Backbone, Recipe
from features.storage import digest, locked, to_json
from features.store import Store
from pipeline.caching.dataset import Dataset, recipe_for, views_of
from pipeline.caching.files import Files
from pipeline.caching.importing import check_widths, find_arrays
from pipeline.caching.remembered import (
    DEMO_NAME,
    OF_THE_BACKBONE,
    Given,
    current_manifest,
    holds_real_data,
    last_given,
    manifests,
    on_top_of,
    stored_current,
)
from pipeline.caching.settings import Extraction, Importing
from pipeline.data.collection import Collection
from pipeline.data.folders import VIDEO_TYPES, find_files
from pipeline.data.listings import read_annotations, read_lists
from pipeline.data.settings import Source
from pipeline.data.splits import canonical_split, collect, folder_lists, is_folder_split
from pipeline.runtime.settings import names_of, resolve
from pipeline.runtime.workspace import Workspace, log

DEMO_EXTRACTION = {"frames": 4}


def select_videos(
    space: Workspace,
    given: Given,
    demo: bool = False,
    need_files: bool = False,
    remember_features: bool = True,
) -> Dataset:
    """Without `remember_features`, a backbone that is given serves this run only."""
    chosen = _stage1_settings(given)
    if demo and "videos" in chosen:
        raise UserError("--demo uses generated videos, but videos is set too. Leave one of them out.")
    if "videos" in chosen:
        before, files = _recognise(space, chosen)
        manifest = _manifest(files, wanted := on_top_of(before, chosen))
    elif demo or not (current := current_manifest(space)):
        return _demo(space, chosen, is_asked_for=demo)
    else:
        before, wanted, files = current.origin, on_top_of(current.origin, chosen), None
        match = None if need_files else _matching_cache(space, current, wanted, chosen)
        manifest = match or _manifest(
            files := _find_again(space, current, wanted, chosen, need_files), wanted
        )
    is_current = True
    if not remember_features and wanted.get("backbone", RESNET50) != before.get("backbone", RESNET50):
        usual = _origin(Source(), resolve(Extraction, on_top_of(before, {})))
        kept = {name: usual[name] for name in ("backbone", "framing", *OF_THE_BACKBONE) if name in usual}
        manifest, stored = replace(manifest, origin=manifest.origin | kept), stored_current(space)
        is_current = not (stored and stored.entries == manifest.entries)
    return Dataset(space, manifest, files, resolve(Extraction, wanted).weights, is_current=is_current)


def select_test_videos(
    space: Workspace, given: Given, videos: Path, split: str | None, like: Dataset
) -> Dataset:
    """Other videos under the recipe of `like`: those of a split's test list, or else all of them."""
    collection = _collect(space, Source(videos=videos, split=canonical_split(split or "random")))
    items = [item._replace(part="test") for item in collection.items if item.part == "test" or not split]
    files = Files(space, replace(collection, items=items, split=collection.split if split else "all classes"))
    manifest = Manifest(
        collection.name, like.manifest.recipe, files.entries, files.collection.split, groups=files.groups
    )
    return Dataset(space, manifest, files, remembered_extraction(space, given).weights)


def import_features(space: Workspace, given: Given) -> Dataset:
    importing = resolve(Importing, given)
    if importing.features is None:
        raise UserError("ImportFeatures needs --features DIR, a folder of .npy files.")
    before = last_given(space, str(importing.features), is_imported=True)
    source = _source(on_top_of(before, _stage1_settings(given)))
    arrays = find_arrays(importing.features, importing.suffix)
    files = Files(space, collect(importing.features, arrays, source, space.machine))
    check_widths([item.path for item in files.by_fingerprint.values()])
    origin = _origin(replace(source, videos=importing.features, views=0))
    recipe = Recipe(Backbone("imported"), "imported", decoder="npy", frames=0)
    manifest = Manifest(
        files.collection.name, recipe, files.entries, files.collection.split, origin, files.groups
    )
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
    manifest = Manifest(collection.name, recipe_for(extraction, media), entries, groups=files.groups)
    return Dataset(space, manifest, files, extraction.weights)


def remembered_extraction(space: Workspace, given: Given, of_model: Given | None = None) -> Extraction:
    """The given extraction settings, on top of a trained model's, on top of the work folder's cache's."""
    origin = current.origin if (current := next(manifests(space), None)) else {}
    return resolve(Extraction, on_top_of(on_top_of(origin, of_model or {}), _stage1_settings(given)))


def _stage1_settings(given: Given) -> dict[str, Any]:
    if "frames" in given and "fps" in given:
        raise UserError("frames and fps are both set. Keep one: a count, or a rate.")
    values = json.loads(to_json(vars(_source(given)) | vars(resolve(Extraction, given))))
    return {name: value for name, value in values.items() if name in given}


def _source(given: Given) -> Source:
    source = resolve(Source, given)
    return replace(source, split=canonical_split(source.split))


def _origin(source: Source, extraction: Extraction | None = None) -> dict[str, Any]:
    settings = json.loads(to_json(source)) | {"lists": _lists_digest(source)}
    return settings | (_extraction_settings(extraction) if extraction else {})


def _extraction_settings(extraction: Extraction) -> dict[str, Any]:
    return json.loads(to_json(vars(extraction))) | ({"frames": None} if extraction.fps else {})


def _lists_digest(source: Source) -> str:
    if is_folder_split(source.split):
        return digest(read_lists(folder_lists(source.split)))
    return digest(read_annotations([source.annotations])) if source.annotations else ""


def _collect(space: Workspace, source: Source) -> Collection:
    assert source.videos
    return collect(source.videos, find_files(source.videos, VIDEO_TYPES, space.root), source, space.machine)


def _files(space: Workspace, settings: Given) -> Files:
    return Files(space, _collect(space, _source(settings)))


def _manifest(files: Files, settings: Given) -> Manifest:
    extraction, collection = resolve(Extraction, settings), files.collection
    origin = _origin(_source(settings), extraction)
    return Manifest(
        collection.name, recipe_for(extraction), files.entries, collection.split, origin, files.groups
    )


def _recognise(space: Workspace, chosen: Given) -> tuple[Given, Files]:
    """What is remembered of these videos, in this folder or the one they were moved from; and their files."""
    if before := last_given(space, chosen["videos"]):
        return before, _files(space, on_top_of(before, chosen))
    latest = next((manifest for manifest in manifests(space) if manifest.recipe.media == "video"), None)
    if latest:
        with suppress(UserError):  # lists that fit other videos
            files = _files(space, on_top_of(latest.origin, chosen))
            known = {entry.fingerprint for entry in latest.entries}
            if 2 * len(files.by_fingerprint.keys() & known) > len(files.by_fingerprint):
                return latest.origin, files
            if _source(on_top_of(latest.origin, chosen)) == _source(chosen):
                return {}, files
    return {}, _files(space, chosen)


def _find_again(space: Workspace, current: Manifest, wanted: Given, chosen: Given, need_files: bool) -> Files:
    if current.recipe.media == "imported":
        raise UserError("This cache holds imported features. Run ImportFeatures again, or pass --videos.")
    if Path(wanted["videos"]).is_dir():
        return _files(space, wanted)
    if not chosen and not need_files:
        Dataset(space, current).cache  # noqa: B018  # names the damaged shard
    asked = ", ".join(f"{name} = {value}" for name, value in chosen.items()) or "this"
    raise UserError(
        f"The videos are needed for {asked}, and {wanted['videos']} is gone. "
        f"Pass --videos, or the settings of what is cached: {current.recipe.describe()}."
    )


def _demo(space: Workspace, chosen: Given, is_asked_for: bool) -> Dataset:
    from pipeline.data.demo import generate

    folder = space.root / "demo"
    settings = on_top_of(DEMO_EXTRACTION, chosen) | {"videos": folder}
    extraction = resolve(Extraction, settings)
    if not is_asked_for and holds_real_data(space, recipe_for(extraction).folder(space.root)):
        raise UserError(
            f"{space.root} holds data of yours, but no finished video set. Pass --videos DIR, or --demo."
        )
    if {"split", "annotations"} & set(chosen) and chosen.get("split") != "random":
        raise UserError("--split and --annotations need --videos DIR: this work folder has no cache yet.")
    log.info("Using the generated demo set and its light preset. Pass --videos DIR for your own videos.")
    with locked(space.lock("demo")):
        generate(folder)
    files = _files(space, settings)
    return Dataset(space, replace(_manifest(files, settings), name=DEMO_NAME), files, extraction.weights)


def _matching_cache(space: Workspace, current: Manifest, wanted: Given, chosen: Given) -> Manifest | None:
    """A whole cache with the wanted settings, found without reading any video."""
    match = _matching_listing(space, current, _source(wanted), chosen)
    if match is None:
        return None
    if current.recipe.media == "imported":
        is_possible = not set(chosen) & {*names_of(Extraction), "views"}
        return match if is_possible and is_whole(space, match) else None
    extraction = resolve(Extraction, wanted)
    if extraction.weights and "weights" not in chosen and not extraction.weights.exists():
        recipe = recipe_for(replace(extraction, weights=None))  # the features outlive the weights' file
        recipe = replace(recipe, backbone=replace(recipe.backbone, weights=current.recipe.backbone.weights))
    else:
        recipe = recipe_for(extraction)
    settings = _extraction_settings(extraction) | {"views": _source(wanted).views}
    match = replace(match, recipe=recipe, origin=match.origin | settings)
    return match if all(is_whole(space, manifest) for manifest in [match, *views_of(match)]) else None


def _matching_listing(space: Workspace, current: Manifest, source: Source, chosen: Given) -> Manifest | None:
    lists = _lists_digest(source) if {"split", "annotations"} & set(chosen) else current.origin["lists"]
    # Lists are compared by content, so that they may move along with the work folder.
    ignored = {"views": 0} | ({"split": "", "annotations": None} if lists else {})
    # While the videos are there, they say more about another split than an old listing does.
    earlier = [] if Path(current.origin["videos"]).is_dir() else manifests(space)
    for manifest in itertools.chain([current], earlier):
        theirs = _source(on_top_of(manifest.origin, {}))
        if manifest.origin["lists"] == lists and vars(theirs) | ignored == vars(source) | ignored:
            return manifest
    return None


def is_whole(space: Workspace, manifest: Manifest) -> bool:
    store = Store(space.root, manifest.recipe)
    return all(store.has_tried(entry.fingerprint) for entry in manifest.entries if entry.fingerprint)
