"""What a user brings to be labelled: her examples, and the pile."""

import os
import unicodedata
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from features.errors import UserError
from pipeline.data.classes import by_class_folder, empty_classes
from pipeline.data.collection import Collection, Item
from pipeline.data.finding import find_videos
from pipeline.data.lists import read_annotations
from pipeline.data.matching import locate
from pipeline.data.probing import VIDEO_TYPES, is_video


def read_examples(path: Path, workdir: Path | None = None) -> Collection:
    """Class folders, or a sheet of video and label, whose paths start at the sheet's own folder."""
    if not path.exists():
        raise UserError(f"{path} does not exist. Give class folders, or a sheet of video and label.")
    if path.suffix.lower() in VIDEO_TYPES and path.is_file():
        raise UserError(f"{path} is a video. Put it in a folder named for its class, and give that folder.")
    return _from_folders(path, workdir) if path.is_dir() else _from_sheet(path, workdir)


def read_pile(path: Path, workdir: Path | None = None) -> Collection:
    """One video, or all below a folder. Each id is the path below the collection's root."""
    if not path.is_file():
        return find_videos(path, workdir)
    if not is_video(str(path)):
        raise UserError(f"{path} is not a video that FFmpeg can read. Give a video, or a folder of them.")
    return Collection(path.name, path.parent, [Item(path.name, "", str(path))])


def _from_folders(root: Path, workdir: Path | None) -> Collection:
    found = find_videos(root, workdir)
    items = by_class_folder(found)
    for file, item in zip(found.items, items, strict=True):
        if (not item.label or "/" not in file.id) and os.path.isdir(file.path):
            raise UserError(
                f"{file.path} holds images where a class's videos belong. If they are the frames of one "
                "video, move the folder into a class folder: CLASS/VIDEO/0001.jpg."
            )
    if empty := empty_classes(found, workdir):
        more = f" (nor do {', '.join(path.name for path in empty[1:12])})" * (len(empty) > 1)
        raise UserError(
            f"The class folder {empty[0]} holds no video{more}. Add one, or move the folder away."
        )
    # Labels are compared with what people type, and keyboards compose accents where some disks do not.
    return replace(
        found, items=[item._replace(label=unicodedata.normalize("NFC", item.label)) for item in items]
    )


def _from_sheet(path: Path, workdir: Path | None) -> Collection:
    rows, root = read_annotations([path], may_lack_labels=True), path.parent
    files = {os.path.normpath(root / row.path) for row in rows}
    present = {file for file in files if os.path.exists(file)}
    items = {file: Item(os.path.relpath(file, root), "", file) for file in sorted(present)}
    if files - present:  # named without its folder or extension, or in another case
        with suppress(UserError):  # the message below says more
            items |= {item.path: item for item in find_videos(root, workdir).items}
    located = locate(rows, Collection(path.stem, root, list(items.values())))
    if missing := [item for item in located if not item.path]:
        problem = missing[0].problem.removeprefix("its file is ")
        raise UserError(
            f"{path}: the example {missing[0].id} is {problem} ({len(missing):,} of {len(located):,} rows "
            f"have no file). Give each video's path, whole or from {root}, or delete its row."
        )
    return Collection(path.stem, root, located)
