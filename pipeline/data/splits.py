"""A video folder and a split setting to a collection."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from features.errors import UserError
from features.manifest import PARTS
from features.storage import digest
from pipeline.data import published_lists
from pipeline.data.classes import by_class_folder, empty_classes
from pipeline.data.collection import Collection, Item
from pipeline.data.finding import GROUPING, find_videos, folders_of
from pipeline.data.lists import find_lists, read_annotations, read_lists
from pipeline.data.matching import locate
from pipeline.data.rows import Row, rows_digest
from pipeline.data.settings import Source
from pipeline.runtime.settings import Machine, absolute
from pipeline.runtime.workspace import log

MIN_CLASSES = 5  # in each part, for 5-way episodes


def is_folder_split(split: str) -> bool:
    return split != "random" and split not in published_lists.SPLITS


def canonical_split(split: str) -> str:
    return str(absolute(split)) if is_folder_split(split.lower()) else split.lower()


def folder_lists(split: str, parts: Sequence[str] = PARTS) -> dict[str, Path]:
    if not Path(split).is_dir():
        choices = ", ".join(["random", *published_lists.SPLITS])
        raise UserError(f"--split {split} is not a folder of lists, nor one of {choices}.")
    return find_lists(Path(split), parts)


def lists_digest(source: Source) -> str:
    """What the user's own lists or annotations say, wherever they lie."""
    if is_folder_split(source.split):
        return rows_digest(read_lists(folder_lists(source.split)))
    return rows_digest(read_annotations([source.annotations])) if source.annotations else ""


def read_videos(source: Source, machine: Machine) -> Collection:
    assert source.videos
    return split_collection(find_videos(source.videos, machine.workdir), source, machine)


def read_test_videos(
    root: Path, split: str | None, machine: Machine, arrays: Collection | None = None
) -> Collection:
    """Videos to score on: every class folder, or the test list of a split, or one list or sheet."""
    found = arrays or find_videos(root, machine.workdir)
    if split is None:
        collection = replace(found, items=_labelled(found, Source(), machine), split="all classes")
    elif (split := canonical_split(split)) == "random":
        collection = split_collection(found, Source(), machine)
        collection = replace(collection, items=[item for item in collection.items if item.part == "test"])
        if not collection.items:
            raise UserError(f"{root} has too few classes to split. Leave out --test-split to use them all.")
    elif Path(split).is_absolute() and Path(split).is_file():
        collection = _listed(found, {"test": Path(split)}, Path(split).name)
    else:
        lists = (
            folder_lists(split, ["test"]) if is_folder_split(split) else published_lists.fetch(split, machine)
        )
        collection = _listed(found, {"test": lists["test"]}, f"lists in {Path(split).name}")
    return replace(
        collection, items=[item._replace(part="test" if item.label else "") for item in collection.items]
    )


def split_collection(found: Collection, source: Source, machine: Machine) -> Collection:
    """Give found videos, or arrays, their classes and parts."""
    if source.split == "random":
        items = draw_split(_labelled(found, source, machine), source)
        return replace(found, items=items, split=f"random, seed {source.split_seed}")
    if source.classes or source.videos_per_class or source.annotations or source.split_seed:
        raise UserError(
            "--classes, --videos-per-class, --split-seed and --annotations shape a random split. "
            f"Leave them out: the lists of --split {source.split} already name the videos."
        )
    if is_folder_split(source.split):
        lists = folder_lists(source.split)
    else:
        lists = published_lists.fetch(source.split, machine)
    return _listed(found, lists, f"lists in {Path(source.split).name}")


def draw_split(items: list[Item], source: Source) -> list[Item]:
    """Divide the classes 64:12:24. Draws rank by hash, so a new video disturbs little else."""

    def shuffled(names: list[str]) -> list[str]:
        return sorted(names, key=lambda name: digest(source.split_seed, name))

    members = defaultdict(list)
    for item in items:
        if item.label and (item.path or not source.videos_per_class):
            members[item.label].append(item.id)
    found = Counter(item.label for item in items if item.path)
    classes = shuffled([label for label in members if found[label] >= (source.videos_per_class or 1)])
    if len(classes) < (source.classes or 1):
        raise UserError(
            f"Only {len(classes)} classes have {source.videos_per_class or 1} or more videos. "
            "Lower --classes or --videos-per-class."
        )
    classes = classes[: source.classes]
    n_val, n_test = (max(MIN_CLASSES, round(share * len(classes))) for share in (0.12, 0.24))
    n_train = len(classes) - n_val - n_test
    parts = ["train"] * n_train + ["val"] * n_val + ["test"] * n_test
    part_of = dict(zip(classes, parts, strict=True)) if n_train >= MIN_CLASSES else {}
    if source.classes or source.videos_per_class:
        kept = {video for label in classes for video in shuffled(members[label])[: source.videos_per_class]}
        items = [item for item in items if item.id in kept]
    return [item._replace(part=part_of.get(item.label, "")) for item in items]


def _labelled(found: Collection, source: Source, machine: Machine) -> list[Item]:
    if source.annotations:
        return _located(read_annotations([source.annotations]), found, source.annotations.parent)
    cvdf = [
        path for part in ("train", "val") if (path := found.root / "annotations" / f"{part}.csv").exists()
    ]
    if cvdf and all(GROUPING.fullmatch(folder) for item in found.items for folder in folders_of(item)):
        return _located(read_annotations(cvdf), found, found.root)
    items = by_class_folder(found)
    if empty := empty_classes(found, machine.workdir):
        names = ", ".join(os.path.relpath(path, found.root) for path in empty[:12]) + ", …" * (
            len(empty) > 12
        )
        log.warning("%s: these folders hold no video file or folder of frames: %s.", found.root, names)
    return items


def _listed(found: Collection, lists: dict[str, Path], in_words: str) -> Collection:
    published = published_lists.recognise(lists)
    items = _located(read_lists(lists), found, lists["test"].parent)
    return replace(found, name=published or found.name, items=items, split=published or in_words)


def _located(rows: list[Row], found: Collection, beside: Path) -> list[Item]:
    items = locate(rows, found, beside)
    if not any(item.path for item in items):
        raise UserError(
            f"None of the {len(items):,} listed videos, such as {rows[0].path}, is under {found.root}, "
            f"which holds {found.items[0].id} and the like. Check the folder."
        )
    for item in items:
        if item.span and item.path.endswith(".npy"):
            raise UserError(
                f"{item.id} is a span, but imported features have no times. "
                "Import an array for each clip, and leave out the columns start and end."
            )
    return items
