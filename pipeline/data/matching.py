"""Find each listed video among the files, in any of the usual layouts."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from functools import cache

from features.errors import UserError
from pipeline.data.collection import Item
from pipeline.data.folders import GROUPING, Found
from pipeline.data.listings import Listed

KINETICS_NAME = re.compile(r"([\w-]{11})(_\d{6}_\d{6})?")


def youtube_id(stem: str) -> str | None:
    match = KINETICS_NAME.fullmatch(stem)
    return match[1] if match else None


def locate(listed: list[Listed], files: list[Found]) -> list[Item]:
    names = {entry.name for entry in listed}
    by_stem, by_id = defaultdict(list), defaultdict(list)
    for file in files:
        by_stem[_folded(file.stem)].append(file)
        if file.stem not in names and (video := youtube_id(file.stem)):
            by_id[video].append(file)

    def in_own_folder(entry: Listed) -> list[Found]:
        wanted = _letters(entry.folder or entry.label)
        same = [
            file for file in by_stem.get(_folded(entry.name), []) if wanted in map(_letters, file.folders)
        ]
        return [file for file in same if entry.label in file.folders] or same

    # Where classes have folders, another class's `001.mp4` must not stand in for a missing one.
    has_class_folders = any(in_own_folder(entry) for entry in listed)
    items = []
    for entry in listed:
        namesakes = by_stem.get(_folded(entry.name), [])
        if len(entry.name) > 11 and (video := youtube_id(entry.name)):
            candidates = [file for file in namesakes if file.stem == entry.name] + by_id.get(video, [])
        elif has_class_folders:
            loose = [file for file in namesakes if all(map(GROUPING.fullmatch, file.folders))]
            candidates = in_own_folder(entry) or loose
        else:
            candidates = namesakes or by_id.get(entry.name, [])  # a bare YouTube id
        path = _best(entry, candidates)
        items.append(
            Item(f"{entry.label}/{entry.name}", entry.label, path, entry.part, "" if path else "not found")
        )
    return _unambiguous(items)


def _best(entry: Listed, candidates: list[Found]) -> str:
    if len(candidates) <= 1:
        return candidates[0].path if candidates else ""

    def rank(file: Found) -> tuple[bool, ...]:
        has_content = os.path.isfile(file.path) and os.path.getsize(file.path) > 0
        return has_content, file.is_replacement, file.stem == entry.name, file.path.endswith(".mp4")

    return max(candidates, key=rank).path


def _unambiguous(items: list[Item]) -> list[Item]:
    owners: dict[str, Item] = {}
    unique = []
    for item in items:
        owner = owners.setdefault(item.path, item) if item.path else item
        if owner.label != item.label:
            raise UserError(
                f"{owner.id} and {item.id} both name {item.path}. List each video under one class."
            )
        if owner is item:
            unique.append(item)
        elif _folded(owner.id) != _folded(item.id):
            unique.append(item._replace(path="", problem=f"its file is already listed as {owner.id}"))
    uses = Counter(item.id for item in unique)
    return [
        item._replace(id=f"{item.id} ({n})") if uses[item.id] > 1 else item for n, item in enumerate(unique)
    ]


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


@cache
def _letters(name: str) -> str:
    """Tools differ in what they do to a class's spaces, brackets and apostrophes."""
    return re.sub(r"[\W_]", "", _folded(name)) or name
