"""Read classes off the folders that found items lie in."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from features.errors import UserError
from pipeline.data.collection import Collection, Item
from pipeline.data.finding import GROUPING, PART_FOLDER, folders_of, is_visible, stem_of

SYNSET = re.compile(r"n\d{8}")
Folders = tuple[str, ...]


def by_class_folder(found: Collection) -> list[Item]:
    places = [tuple(folders_of(item)) for item in found.items]
    if any(places):
        homes = class_folders(places)
        if not homes:
            raise UserError(
                f"{found.root} has no class folders, only {max(places)[0]}/ and the like. "
                "Name the classes with --annotations FILE.csv or --split."
            )
        names = _one_form({home[-1] for home in homes.values()})
        labels = [names[homes[place][-1]] if place in homes else "" for place in places]
    else:
        labels = [found.root.name] * len(places)
    ids = [f"{label}/{stem_of(item)}" for label, item in zip(labels, found.items, strict=True)]
    uses = Counter(ids)
    items = []
    for short, label, item in zip(ids, labels, found.items, strict=True):
        name = short if label and uses[short] == 1 else os.path.relpath(item.path, found.root)
        items.append(
            Item(name, label, item.path) if label else Item(name, "", "", problem="not in a class folder")
        )
    return items


def class_folders(places: Iterable[Folders]) -> dict[Folders, Folders]:
    """The class folder above each folder that has one."""
    distinct = set(places)
    synsets = {
        place: place[: n + 1] for place in distinct for n, name in enumerate(place) if SYNSET.fullmatch(name)
    }
    # ImageNet's classes are known by their names, however deep a download has put them.
    is_deep = any(len(home) > 1 for home in synsets.values())
    return synsets if is_deep else _below(distinct, 0)


def empty_classes(found: Collection, workdir: Path | None = None) -> list[Path]:
    """Folders that stand beside the class folders, and hold no item."""
    places = {tuple(folders_of(item)) for item in found.items}
    homes = set(class_folders(places).values())
    classes = {unicodedata.normalize("NFC", home[-1]) for home in homes}  # maybe filled in another part
    filled = {place[: depth + 1] for place in places for depth in range(len(place))}
    return sorted(
        path
        for parent in {home[:-1] for home in homes}
        for path in found.root.joinpath(*parent).iterdir()
        if is_visible(path.name) and (*parent, path.name) not in filled and path.is_dir()
        if unicodedata.normalize("NFC", path.name) not in classes
        if not (workdir and workdir.resolve().is_relative_to(path.resolve()))
    )


def _below(places: set[Folders], depth: int) -> dict[Folders, Folders]:
    members = defaultdict(set)
    for place in places:
        if len(place) > depth:
            members[place[depth]].add(place)
    classes = {name for name in members if not GROUPING.fullmatch(name)}
    inner = {name: _below(members[name], depth + 1) for name in members.keys() - classes}
    parts = [name for name in inner if inner[name] and PART_FOLDER.fullmatch(name)]
    if classes:  # beside class folders, `train` or `test` is a class like any other
        # With subfolders too, unless it has a sibling part, or they are classes that lie beside it as well.
        if len(parts) == 1 and not classes & {home[-1] for home in inner[parts[0]].values()}:
            classes.add(parts[0])
        classes |= {name for name in inner if not inner[name]}
    homes: dict[Folders, Folders] = {}
    for name, inside in members.items():
        homes |= {place: place[: depth + 1] for place in inside} if name in classes else inner[name]
    return homes


def _one_form(names: set[str]) -> dict[str, str]:
    """An accent may be one character or two. A class that is written both ways gets the first."""
    composed = {name: unicodedata.normalize("NFC", name) for name in names}
    uses = Counter(composed.values())
    return {name: form if uses[form] > 1 else name for name, form in composed.items()}
