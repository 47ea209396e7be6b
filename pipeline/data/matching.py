"""Find the file that each row names, in any of the usual layouts."""

import filecmp
import os
import re
from collections import Counter, defaultdict
from pathlib import Path

from features.errors import UserError
from pipeline.data.collection import Collection, Item
from pipeline.data.finding import GROUPING, folders_of, stem_of
from pipeline.data.groups import source_in_name
from pipeline.data.probing import duration, extension_of
from pipeline.data.rows import Row, folded, is_file_name, letters
from pipeline.runtime.workspace import log

KINETICS_NAME = re.compile(r"([\w-]{11})(_\d{6}_\d{6})?")
CUT_SAMPLE, CUT_SLACK = 200, 0.5  # files; seconds


def youtube_id(stem: str) -> str | None:
    match = KINETICS_NAME.fullmatch(stem)
    return match[1] if match else None


def locate(rows: list[Row], found: Collection, beside: Path | None = None) -> list[Item]:
    """An item for each row. Paths start at the collection's root, or `beside` the list."""
    index = _Index(rows, found, beside or found.root)
    files = [index.file_of(row) for row in rows]
    cut = _already_cut([(row, file) for row, file in zip(rows, files, strict=True) if file and row.cut_name])
    items = []
    for row, file in zip(rows, files, strict=True):
        span = None if row.cut_name and (not file or row in cut) else row.span
        name = row.name
        if span:
            times = "-".join(f"{edge:.6f}".rstrip("0").rstrip(".") for edge in span)
            name = f"{'/'.join([*row.folders[: -row.names_its_class or None], row.stem])}@{times}"
        path, problem = (file.path, "") if file else ("", "not found")
        items.append(Item(f"{row.label}/{name}", row.label, path, row.part, problem, span, row.group))
    return _with_shared_groups(_unambiguous(items, rows))


class _Index:
    def __init__(self, rows: list[Row], found: Collection, beside: Path) -> None:
        self._root, self._starts = found.root, list(dict.fromkeys([str(found.root), str(beside)]))
        self._by_path = {file.path: file for file in found.items}
        self._by_name: dict[tuple[str, str | None], list[Item]] = defaultdict(list)
        self._by_id: dict[str, list[Item]] = defaultdict(list)
        listed = {row.name for row in rows}
        # Only what some row can ask for is indexed: a download holds many times the listed files.
        keys = set(map(folded, listed | {row.stem for row in rows}))
        videos = {youtube_id(name) for name in listed} - {None}
        # A name is looked up anywhere (None), in a folder, or outside class folders (""), since thousands
        # of classes may each have a 001.mp4.
        places: dict[str, set[str | None]] = {}
        for file in found.items:
            stem, (home, _, name) = stem_of(file), file.id.rpartition("/")
            if home not in places:
                folders = folders_of(file)
                places[home] = {None, *map(letters, folders or [found.root.name])}
                places[home] |= {""} if all(map(GROUPING.fullmatch, folders)) else set()
            for key in {folded(stem), folded(stem if is_file_name(name) else name)} & keys:
                for place in places[home]:
                    self._by_name[key, place].append(file)
            if stem[:11] in videos and stem not in listed and (video := youtube_id(stem)):
                self._by_id[video].append(file)
        # Where classes have folders, another class's `001.mp4` must not stand in for a missing one.
        self._has_class_folders = any(
            folders_of(file) for row in rows for file in self._named(row, letters(row.label))
        )
        self._rooted_parts = {row.part for row in rows if row.folders and self._whole(row)}

    def file_of(self, row: Row) -> Item | None:
        name = row.name
        if len(name) > 11 and (video := youtube_id(name)) and (row.cut_name or source_in_name(name)):
            same = [file for file in self._by_name.get((folded(name), None), []) if stem_of(file) == name]
            if same or len(row.stem) > 11:
                # A list's times are only part of a name. A sheet's must be the file's.
                others = [
                    file for file in self._by_id.get(video, []) if not row.span or stem_of(file) == video
                ]
                return _kinetics_copy(row, same + others)
        files = self._whole(row)
        is_path = len(row.folders) > row.names_its_class  # and not just `name` or `class/name`
        if not files and not is_path:
            if self._has_class_folders:
                files = self._named(row, letters(row.label))
                files = (
                    [file for file in files if row.label in folders_of(file)] or files or self._named(row, "")
                )
            else:
                files = self._named(row) or self._by_id.get(name, [])  # a bare YouTube id
        elif not files and row.part not in self._rooted_parts:
            files = self._moved(row)
        elif not files and row.names_its_class:  # one row with a prefix, among rows without
            files = [file for file in self._named(row, letters(row.label)) if len(folders_of(file)) == 1]
        return _only(row, files)

    def _named(self, row: Row, place: str | None = None) -> list[Item]:
        return self._by_name.get((folded(row.stem), place), [])

    def _whole(self, row: Row) -> list[Item]:
        """The files whose path is the row's, or else ends with all of it."""
        paths = dict.fromkeys(os.path.normpath(os.path.join(start, row.path)) for start in self._starts)
        if exact := [self._by_path[path] for path in paths if path in self._by_path]:
            return exact
        if not (folders := row.folders):
            return []
        wanted = _comparable(folders, row)
        files = [
            file
            for file in self._named(row, letters(folders[-1]))
            if _comparable(file.path.split("/")[-len(wanted) - 1 : -1], row) == wanted
        ]
        files = [file for file in files if file.path.split("/")[-len(wanted) - 1 : -1] == folders] or files
        return [file for file in files if folders_of(file) == folders] or files

    def _moved(self, row: Row) -> list[Item]:
        """For a list written elsewhere: the files whose whole path below the root ends the row's."""
        wanted = _comparable(row.folders, row)
        tails = {}
        for file in dict.fromkeys(self._named(row, letters(row.folders[-1])) + self._named(row, "")):
            kept = [
                name for name in folders_of(file) if not (row.names_its_class and GROUPING.fullmatch(name))
            ]
            tail = _comparable(kept, row)
            if not tail or wanted[-len(tail) :] == tail:
                tails[file] = len(tail)
        files = [file for file, length in tails.items() if length == max(tails.values())]
        for start in [*self._starts, str(self._root.parent)] if files else []:
            other = os.path.join(start, row.path)
            if os.path.isfile(other) and _has_type(files[0], row) and not _is_copy(other, files[0].path):
                raise UserError(
                    f"{row.path} is {other}, not its namesake {files[0].path}. Give the folder that the "
                    "listed paths start in, or list the files by their paths below this one."
                )
        return files


def _comparable(folders: list[str], row: Row) -> list[str]:
    """Only the class's own folder may be punctuated otherwise: 2024-1-11 is not 2024-11-1."""
    return [letters(name) if letters(name) == letters(row.label) else folded(name) for name in folders]


def _only(row: Row, files: list[Item]) -> Item | None:
    if len(files) > 1:
        files = [file for file in files if _has_type(file, row)] or files
        files = [file for file in files if stem_of(file) == row.stem] or files
        files = sorted(files, key=_worth, reverse=True)
        for rival in files[1:]:
            if _worth(rival)[:2] == _worth(files[0])[:2] and not _is_copy(rival.path, files[0].path):
                raise UserError(
                    f"{row.path} could be {files[0].path} or {rival.path}. "
                    "List it by its whole path, with its extension, or move one of them away."
                )
    return files[0] if files else None


def _kinetics_copy(row: Row, files: list[Item]) -> Item | None:
    """Downloads hold a clip several times over: in two parts, as a replacement, in two formats."""
    if len(files) <= 1:
        return files[0] if files else None
    ranks = {file: (*_worth(file)[:2], stem_of(file) == row.name) for file in files}
    best = [file for file in files if ranks[file] == max(ranks.values())]
    return max(best, key=_worth) if len(set(map(stem_of, best))) == 1 else _only(row, best)


def _worth(file: Item) -> tuple[bool, bool, bool]:
    has_content = os.path.exists(file.path) and os.path.getsize(file.path) > 0
    is_replacement = any(folder.startswith("replacement") for folder in folders_of(file))
    return has_content, is_replacement, file.path.endswith(".mp4")


def _has_type(file: Item, row: Row) -> bool:
    return extension_of(file.path) == extension_of(row.path)


def _is_copy(one: str, other: str) -> bool:
    return os.path.isfile(one) and os.path.isfile(other) and filecmp.cmp(one, other, shallow=False)


def _already_cut(pairs: list[tuple[Row, Item]]) -> set[Row]:
    """The rows whose file is the span itself: it is named for it, or is no longer than it."""

    def fits(row: Row, file: Item) -> bool:
        assert row.span
        return (duration(file.path) or 0) <= row.span[1] - row.span[0] + CUT_SLACK

    cut = {row for row, file in pairs if stem_of(file) == row.name}
    bare = [(row, file) for row, file in pairs if row not in cut]
    if not all(fits(*pair) for pair in bare[:: len(bare) // CUT_SAMPLE + 1]):
        bare = [pair for pair in bare if fits(*pair)]
    if bare:
        log.info("Taking files such as %s to be cut to time_start and time_end already.", bare[0][1].path)
    return cut | {row for row, _ in bare}


def _unambiguous(items: list[Item], rows: list[Row]) -> list[Item]:
    owners: dict[object, tuple[Item, Row]] = {}
    unique = []
    for item, row in zip(items, rows, strict=True):
        owner, first = owners.setdefault((item.path or (item.id, *row.folders), item.span), (item, row))
        if owner.label != item.label:
            raise UserError(
                f"{owner.id} and {item.id} both name {item.path}. List each video under one class."
            )
        if owner.group != item.group:
            raise UserError(f"{item.id} is in the groups {owner.group!r} and {item.group!r}. Keep one row.")
        if owner is item:
            unique.append(item)
            continue
        folders = zip(
            _comparable(first.folders, row)[::-1], _comparable(row.folders, row)[::-1], strict=False
        )
        if folded(first.name) != folded(row.name) or any(a != b for a, b in folders):
            unique.append(item._replace(path="", problem=f"its file is already listed as {owner.id}"))
    uses = Counter(item.id for item in unique)
    return [
        item._replace(id=f"{item.id} ({n})") if uses[item.id] > 1 else item for n, item in enumerate(unique)
    ]


def _with_shared_groups(items: list[Item]) -> list[Item]:
    """A recording's group need only be typed once, and the whole of it belongs with its spans."""
    groups = {item.path: "" for item in items if item.path and item.span}
    groups |= {item.path: item.group for item in items if item.path and item.group}
    for item in items:
        if item.path in groups and not (groups[item.path] or item.span):
            groups[item.path] = item.id
    return [
        item._replace(group=item.group or groups[item.path]) if item.path in groups else item
        for item in items
    ]
