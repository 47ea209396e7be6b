"""What a user brings to be labelled: her examples, and the pile."""

from pathlib import Path

from pipeline.data.collection import Collection, Item
from pipeline.data.folders import VIDEO_TYPES, by_class_folder, by_relative_path, find_files


def read_examples(path: Path, workdir: Path | None = None) -> Collection:
    return Collection(path.name, path, by_class_folder(path, find_files(path, VIDEO_TYPES, workdir)))


def read_pile(path: Path, workdir: Path | None = None) -> Collection:
    if path.is_file():
        return Collection(path.name, path.parent, [Item(path.name, "", str(path))])
    return Collection(path.name, path, by_relative_path(path, find_files(path, VIDEO_TYPES, workdir)))
