"""Split lists and annotation files: the names of videos, with their classes."""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from features.errors import UserError
from features.manifest import PARTS
from pipeline.data.collection import MAX_ITEMS
from pipeline.data.folders import VIDEO_TYPES
from pipeline.data.text_files import read_lines, read_table
from pipeline.runtime.workspace import log

ANNOTATION_COLUMNS = {
    "video": (
        "youtube_id",
        "video",
        "video_id",
        "video_name",
        "file",
        "filename",
        "path",
        "clip",
        "name",
        "id",
    ),
    "label": ("label", "class", "class_name", "category", "action", "template"),
    "start": ("time_start",),
    "end": ("time_end",),
}


class Listed(NamedTuple):
    label: str
    name: str  # a file's stem
    part: str = ""
    folder: str = ""  # where the list says that the file lies, if not in its class's folder


def find_lists(folder: Path) -> dict[str, Path]:
    lists = {}
    for part in PARTS:
        pattern = re.compile(rf"{part}.*\.(list|txt|csv)", re.IGNORECASE)
        matches = sorted(path for path in folder.iterdir() if pattern.fullmatch(path.name))
        if len(matches) != 1:
            found = ", ".join(path.name for path in matches) or "none"
            raise UserError(
                f"{folder} must hold exactly one {part} list, such as {part}.list; found {found}."
            )
        lists[part] = matches[0]
    return lists


def read_lists(lists: dict[str, Path]) -> list[Listed]:
    listed = _tidied(entry for part, path in lists.items() for entry in _read_list(path, part))
    parts: dict[str, str] = {}
    for entry in listed:
        if parts.setdefault(entry.label, entry.part) != entry.part:
            raise UserError(
                f"The class {entry.label} is in both {lists[parts[entry.label]]} and {lists[entry.part]}. "
                "Few-shot parts share no class: keep it in one."
            )
    for part, path in lists.items():
        if part not in parts.values():
            raise UserError(f"{path} names no video. Write one class/name on each line.")
    return listed


def read_annotations(paths: Iterable[Path]) -> list[Listed]:
    return _tidied(entry for path in paths for entry in _read_annotations(path))


def _read_annotations(path: Path) -> Iterator[Listed]:
    for line, row in read_table(path, ANNOTATION_COLUMNS, optional=("start", "end")):
        *folders, name = re.split(r"[/\\]", row["video"])
        name = _stem(name)
        if name == "#NAME?":
            raise UserError(
                f"{path}, line {line}: a spreadsheet has turned the id into #NAME?. Use the original."
            )
        if row.get("start") and row.get("end") and len(name) == 11:  # Kinetics
            seconds = [re.fullmatch(r"(\d{1,9})([.,]00?)?", row[edge]) for edge in ("start", "end")]
            if not all(seconds):
                raise UserError(
                    f"{path}, line {line}: time_start and time_end must be whole seconds, as in 1200."
                )
            name += "".join(f"_{int(match[1]):06d}" for match in seconds if match)
        yield Listed(row["label"], name, folder="".join(folders[-1:]))


def _read_list(path: Path, part: str) -> Iterator[Listed]:
    started = False
    for number, line in enumerate(read_lines(path), 1):
        text = line.strip().rstrip(",;\t").strip().strip('"')
        if not text or (text.startswith("#") and (text.startswith("# ") or "/" not in text)):
            continue
        pieces = [piece.strip() for piece in re.split(r"[/\\]", text)]
        if len(pieces) >= 2 and all(pieces[-2:]):
            started = True
            yield Listed(pieces[-2], _stem(pieces[-1]), part)
        elif started:
            raise UserError(f"{path}, line {number}: expected class/name, found {text[:80]!r}.")
        elif number <= 3:
            log.info("%s: taking %r for a title.", path, text[:80])
        else:
            raise UserError(f"{path} must have one class/name on each line; line {number} is {text[:80]!r}.")


def _stem(name: str) -> str:
    # UCF101's own lists follow the file name with a class number.
    match = re.fullmatch(r"(.+)(\.\w+)(\s+\d+)?", name)
    return match[1] if match and match[2].lower() in VIDEO_TYPES | {".npy"} else name


def _tidied(entries: Iterable[Listed]) -> list[Listed]:
    """Drop repeats, and give a class that is typed in several ways its commonest spelling."""
    listed = list(itertools.islice(entries, MAX_ITEMS + 1))
    if len(listed) > MAX_ITEMS:
        raise UserError(f"The lists name more than the limit of {MAX_ITEMS:,} videos. List fewer.")
    uses = Counter(entry.label for entry in listed)
    meanings = {
        label: " ".join(unicodedata.normalize("NFKC", label).casefold().replace("_", " ").split()).rstrip(".")
        for label in uses
    }
    ranked = sorted(
        uses, key=lambda label: (uses[label], label.isascii(), -len(label), "_" not in label, label)
    )
    spellings = {meanings[label]: " ".join(unicodedata.normalize("NFC", label).split()) for label in ranked}
    return sorted({entry._replace(label=spellings[meanings[entry.label]]) for entry in listed})
