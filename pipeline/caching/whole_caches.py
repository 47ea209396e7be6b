"""Find a cache that already holds what a run wants, without reading any video."""

import itertools
from dataclasses import replace
from pathlib import Path

from features.manifest import Manifest
from features.store import Store
from pipeline.caching.dataset import recipe_for, views_of
from pipeline.caching.origins import extraction_settings, source_of
from pipeline.caching.remembered import (
    Given,
    manifests,
    on_top_of,
)
from pipeline.caching.settings import Extraction
from pipeline.data.settings import Source
from pipeline.data.splits import (
    lists_digest,
)
from pipeline.runtime.settings import names_of, resolve
from pipeline.runtime.workspace import Workspace


def matching_cache(space: Workspace, current: Manifest, wanted: Given, chosen: Given) -> Manifest | None:
    match = _matching_listing(space, current, source_of(wanted), chosen)
    if match is None:
        return None
    if current.recipe.media == "imported":
        is_possible = not set(chosen) & {*names_of(Extraction), "views"}
        return match if is_possible and is_whole(space, match) else None
    extraction = resolve(Extraction, wanted)
    if extraction.weights and "weights" not in chosen and not extraction.weights.exists():
        # The features outlive the weights' file.
        precision = "fp32" if extraction.precision == "auto" else extraction.precision
        recipe = recipe_for(space, replace(extraction, weights=None, precision=precision))
        recipe = replace(recipe, backbone=replace(recipe.backbone, weights=current.recipe.backbone.weights))
    else:
        recipe = recipe_for(space, extraction)
    settings = extraction_settings(extraction) | {"views": source_of(wanted).views}
    match = replace(match, recipe=recipe, origin=match.origin | settings)
    return match if all(is_whole(space, manifest) for manifest in [match, *views_of(match)]) else None


def _matching_listing(space: Workspace, current: Manifest, source: Source, chosen: Given) -> Manifest | None:
    lists = lists_digest(source) if {"split", "annotations"} & set(chosen) else current.origin["lists"]
    # Lists are compared by content, so that they may move along with the work folder.
    ignored = {"views": 0} | ({"split": "", "annotations": None} if lists else {})
    # While the videos are there, they say more about another split than an old listing does.
    earlier = [] if Path(current.origin["videos"]).is_dir() else manifests(space)
    for manifest in itertools.chain([current], earlier):
        theirs = source_of(on_top_of(manifest.origin, {}))
        if manifest.origin["lists"] == lists and vars(theirs) | ignored == vars(source) | ignored:
            return manifest
    return None


def is_whole(space: Workspace, manifest: Manifest) -> bool:
    wanted = {entry.fingerprint for entry in manifest.entries} - {""}
    stores = (Store(space.root, stream) for stream in manifest.recipe.streams())
    return all(all(map(store.has_tried, wanted)) for store in stores)
