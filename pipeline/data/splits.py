"""A video folder and a split setting to a collection."""

from collections import Counter, defaultdict
from pathlib import Path

from features.errors import UserError
from features.storage import digest
from pipeline.data import published_lists
from pipeline.data.collection import Collection, Item
from pipeline.data.folders import Found, by_class_folder
from pipeline.data.listings import find_lists, read_annotations, read_lists
from pipeline.data.matching import locate
from pipeline.data.settings import Source
from pipeline.runtime.settings import Machine, absolute

MIN_CLASSES = 5  # in each part, for 5-way episodes


def is_folder_split(split: str) -> bool:
    return split != "random" and split not in published_lists.SPLITS


def canonical_split(split: str) -> str:
    return str(absolute(split)) if is_folder_split(split.lower()) else split.lower()


def folder_lists(split: str) -> dict[str, Path]:
    if not Path(split).is_dir():
        choices = ", ".join(["random", *published_lists.SPLITS])
        raise UserError(f"--split {split} is not a folder of lists, nor one of {choices}.")
    return find_lists(Path(split))


def collect(root: Path, files: list[Found], source: Source, machine: Machine) -> Collection:
    if source.split == "random":
        items = draw_split(_labelled(root, files, source), source)
        return Collection(root.name, root, items, f"random, seed {source.split_seed}")
    if source.classes or source.videos_per_class or source.annotations or source.split_seed:
        raise UserError(
            "--classes, --videos-per-class, --split-seed and --annotations shape a random split. "
            f"Leave them out: the lists of --split {source.split} already name the videos."
        )
    if is_folder_split(source.split):
        lists = folder_lists(source.split)
    else:
        lists = published_lists.fetch(source.split, machine)
    items = _some_found(locate(read_lists(lists), files), root)
    published = published_lists.recognise(lists)
    return Collection(published or root.name, root, items, published or f"lists in {Path(source.split).name}")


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


def _labelled(root: Path, files: list[Found], source: Source) -> list[Item]:
    if source.annotations:
        return _some_found(locate(read_annotations([source.annotations]), files), root)
    cvdf = [path for part in ("train", "val") if (path := root / "annotations" / f"{part}.csv").exists()]
    if cvdf and not any(file.class_folder for file in files):
        return _some_found(locate(read_annotations(cvdf), files), root)
    return by_class_folder(root, files)


def _some_found(items: list[Item], root: Path) -> list[Item]:
    if not any(item.path for item in items):
        example = f", such as {items[0].id}," if items else ""
        raise UserError(f"None of the {len(items):,} listed videos{example} is under {root}. Check --videos.")
    return items
