"""Find files, and read classes off the folders that they lie in."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from features.errors import UserError
from pipeline.data.collection import MAX_ITEMS, Item

VIDEO_TYPES = frozenset(
    {
        *(".3gp", ".asf", ".avi", ".divx", ".dv", ".flv", ".gif", ".m2ts", ".m4v", ".mkv", ".mov"),
        *(".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv"),
    }
)
IMAGE_TYPES = frozenset([".avif", ".bmp", ".gif", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp"])
# Folders that group a download, rather than name a class.
GROUPING = re.compile(
    r"(videos?_)?(train|training|val|valid|validation|test|testing)(_256)?|videos|replacement\w*",
    re.IGNORECASE,
)


class Found(NamedTuple):
    folders: tuple[str, ...]  # between the root and the file
    stem: str
    path: str

    @property
    def is_replacement(self) -> bool:
        return any(folder.startswith("replacement") for folder in self.folders)

    @property
    def class_folder(self) -> str:
        inner = [folder for folder in self.folders if not GROUPING.fullmatch(folder)]
        return inner[0] if inner else ""


def find_files(root: Path, types: frozenset[str], workdir: Path | None = None) -> list[Found]:
    """Every visible file of the given types, following links, in a stable order."""
    if not root.is_dir():
        raise UserError(f"{root} is not a folder. Check the path, and that its drive is mounted.")
    found = []
    for file in _walk(str(root), (), {os.path.realpath(workdir)} if workdir else set(), types):
        found.append(file)
        if len(found) > MAX_ITEMS:
            raise UserError(
                f"{root} holds more than the limit of {MAX_ITEMS:,} files. Name a smaller folder."
            )
    if not found:
        raise UserError(
            f"{root} holds no {' '.join(sorted(types))} files. Check the path, and that its drive is mounted."
        )
    return sorted(found)


def by_class_folder(root: Path, files: list[Found]) -> list[Item]:
    if all(not file.folders for file in files):
        return _items(root, [(root.name, file) for file in files])
    if not any(file.class_folder for file in files):
        raise UserError(
            f"{root} has no class folders, only {files[-1].folders[0]}/ and the like. "
            "Name the classes with --annotations FILE.csv or --split."
        )
    # Beside class folders, one called `training` or `test` is a class like any other.
    has_classes_on_top = any(file.folders and file.folders[0] == file.class_folder for file in files)
    labels = [file.class_folder or "".join(file.folders[:has_classes_on_top]) for file in files]
    return _items(root, list(zip(labels, files, strict=True)))


def _items(root: Path, labelled: list[tuple[str, Found]]) -> list[Item]:
    uses = Counter((label, file.stem) for label, file in labelled)
    items = []
    for label, file in labelled:
        if label and uses[label, file.stem] == 1:
            items.append(Item(f"{label}/{file.stem}", label, file.path))
        elif label:
            items.append(Item(os.path.relpath(file.path, root), label, file.path))
        else:
            items.append(Item(os.path.relpath(file.path, root), "", "", problem="not in a class folder"))
    return items


def by_relative_path(root: Path, files: list[Found]) -> list[Item]:
    return [Item(os.path.relpath(file.path, root), "", file.path) for file in files]


def _walk(folder: str, inside: tuple[str, ...], barred: set[str], types: frozenset[str]) -> Iterator[Found]:
    barred = barred | {os.path.realpath(folder)}  # a link back up would never end
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name in ("__MACOSX", "@eaDir", "lost+found"):
                continue
            stem, extension = os.path.splitext(entry.name)
            if entry.is_dir():
                if os.path.realpath(entry.path) not in barred:
                    yield from _walk(entry.path, (*inside, entry.name), barred, types)
            elif extension.lower() in types:
                yield Found(inside, stem, entry.path)
            elif entry.is_symlink() and not extension and not os.path.exists(entry.path):
                raise UserError(f"{entry.path} links to nothing. Mount its drive, or remove the link.")
