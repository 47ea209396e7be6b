"""Decide which features a run uses: the videos named, the cache remembered, or the demo."""

from collections.abc import Container
from dataclasses import replace
from pathlib import Path

from features.errors import UserError
from features.manifest import Manifest
from features.recipe import RESNET50, Backbone, Recipe
from features.storage import locked
from pipeline.caching.dataset import Dataset, recipe_for
from pipeline.caching.fingerprinting import Fingerprinted
from pipeline.caching.importing import check_widths, find_arrays
from pipeline.caching.origins import origin_of, source_of, stage1_settings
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
from pipeline.caching.whole_caches import matching_cache
from pipeline.data.collection import Collection
from pipeline.data.settings import Source
from pipeline.data.splits import (
    read_test_videos,
    read_videos,
    split_collection,
)
from pipeline.runtime.settings import resolve
from pipeline.runtime.workspace import Workspace, log

DEMO_EXTRACTION = {"frames": 4, "image_size": 128}


def select_videos(
    space: Workspace,
    given: Given,
    demo: bool = False,
    need_files: bool = False,
    remember_features: bool = True,
) -> Dataset:
    """Without `remember_features`, a backbone that is given serves this run only."""
    chosen = stage1_settings(given)
    if demo and "videos" in chosen:
        raise UserError("--demo uses generated videos, but videos is set too. Leave one of them out.")
    if "videos" in chosen:
        before, files = _recognise(space, chosen)
        manifest = _manifest(space, files, wanted := on_top_of(before, chosen))
    elif demo or not (current := current_manifest(space)):
        return _demo(space, chosen, is_asked_for=demo)
    else:
        before, wanted, files = current.origin, on_top_of(current.origin, chosen), None
        match = None if need_files else matching_cache(space, current, wanted, chosen)
        manifest = match or _manifest(
            space, files := _find_again(space, current, wanted, chosen, need_files), wanted
        )
    is_current = True
    if not remember_features and wanted.get("backbone", RESNET50) != before.get("backbone", RESNET50):
        usual = origin_of(Source(), resolve(Extraction, on_top_of(before, {})))
        kept = {name: usual[name] for name in ("backbone", "framing", *OF_THE_BACKBONE) if name in usual}
        manifest, stored = replace(manifest, origin=manifest.origin | kept), stored_current(space)
        is_current = not (stored and stored.entries == manifest.entries)
    return Dataset(space, manifest, files, resolve(Extraction, wanted).weights, is_current=is_current)


def select_test_videos(
    space: Workspace, given: Given, videos: Path, split: str | None, like: Dataset | None
) -> Dataset:
    """Other videos, or arrays, with the features of `like`: those of a split's test list, or else all."""
    extraction = remembered_extraction(space, given)
    recipe = like.manifest.recipe if like else recipe_for(space, extraction)
    arrays = find_arrays(videos, "") if recipe.media == "imported" else None
    files = Fingerprinted(space, read_test_videos(videos, split, space.machine, arrays))
    return Dataset(space, files.manifest(recipe), files, extraction.weights)


def import_features(space: Workspace, given: Given) -> Dataset:
    importing = resolve(Importing, given)
    if importing.features is None:
        raise UserError("ImportFeatures needs --features DIR, a folder of .npy files.")
    before = last_given(space, str(importing.features), is_imported=True)
    source = source_of(on_top_of(before, stage1_settings(given)))
    arrays = find_arrays(importing.features, importing.suffix)
    files = Fingerprinted(space, split_collection(arrays, source, space.machine))
    check_widths([item.path for item in files.by_fingerprint.values()])
    origin = origin_of(replace(source, videos=importing.features, views=0))
    recipe = Recipe(Backbone("imported"), "imported", decoder="npy", frames=0)
    return Dataset(space, files.manifest(recipe, origin), files, is_current=True)


def plain_dataset(
    space: Workspace,
    collection: Collection,
    extraction: Extraction,
    media: str,
    leave_out: Container[str] = (),
) -> Dataset:
    """A data set that the work folder does not remember as its own."""
    files = Fingerprinted(space, collection)
    entries = [entry for entry in files.entries if entry.problem or entry.fingerprint not in leave_out]
    if not entries:
        raise UserError(f"Every file in {collection.root} is also a novel image. Name another folder.")
    manifest = replace(files.manifest(recipe_for(space, extraction, media)), entries=entries)
    return Dataset(space, manifest, files, extraction.weights)


def remembered_extraction(space: Workspace, given: Given, of_model: Given | None = None) -> Extraction:
    """The given extraction settings, on top of a trained model's, on top of the work folder's cache's."""
    origin = current.origin if (current := next(manifests(space), None)) else {}
    return resolve(Extraction, on_top_of(on_top_of(origin, of_model or {}), stage1_settings(given)))


def _files(space: Workspace, settings: Given) -> Fingerprinted:
    return Fingerprinted(space, read_videos(source_of(settings), space.machine))


def _manifest(space: Workspace, files: Fingerprinted, settings: Given) -> Manifest:
    extraction = resolve(Extraction, settings)
    return files.manifest(recipe_for(space, extraction), origin_of(source_of(settings), extraction))


def _recognise(space: Workspace, chosen: Given) -> tuple[Given, Fingerprinted]:
    """What is remembered of these videos, in this folder or the one they were moved from; and their files."""
    if before := last_given(space, chosen["videos"]):
        return before, _files(space, on_top_of(before, chosen))
    latest = next((manifest for manifest in manifests(space) if manifest.recipe.media == "video"), None)
    if latest is None:
        return {}, _files(space, chosen)
    as_before = on_top_of(latest.origin, chosen)
    try:
        files = _files(space, as_before)
    except UserError:  # the lists fit other videos, or are gone
        if _are_the_same(files := _files(space, chosen), latest):
            raise
        return {}, files
    if _are_the_same(files, latest):
        return latest.origin, files
    return {}, files if source_of(as_before) == source_of(chosen) else _files(space, chosen)


def _are_the_same(files: Fingerprinted, manifest: Manifest) -> bool:
    known = {entry.fingerprint for entry in manifest.entries} - {""}
    return 2 * len(known & files.by_fingerprint.keys()) > max(len(known), len(files.by_fingerprint))


def _find_again(
    space: Workspace, current: Manifest, wanted: Given, chosen: Given, need_files: bool
) -> Fingerprinted:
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
    settings = on_top_of({"backbone": RESNET50} | DEMO_EXTRACTION, chosen) | {"videos": folder}
    extraction = resolve(Extraction, settings)
    if not is_asked_for and holds_real_data(space, recipe_for(space, extraction)):
        raise UserError(
            f"{space.root} holds data of yours, but no finished video set. Pass --videos DIR, or --demo."
        )
    if {"split", "annotations"} & set(chosen) and chosen.get("split") != "random":
        raise UserError("--split and --annotations need --videos DIR: this work folder has no cache yet.")
    log.info("Using the generated demo set and its light preset. Pass --videos DIR for your own videos.")
    with locked(space.lock("demo")):
        generate(folder)
    files = _files(space, settings)
    return Dataset(
        space, replace(_manifest(space, files, settings), name=DEMO_NAME), files, extraction.weights
    )
