"""One row of a list or sheet: a clip that is named, and still to be found."""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from features.errors import UserError
from features.storage import digest
from pipeline.data.collection import MAX_ITEMS
from pipeline.data.finding import GROUPING
from pipeline.data.probing import VIDEO_TYPES, extension_of

LISTED_TYPES = VIDEO_TYPES | {".mod", ".tod", ".npy"}


class Row(NamedTuple):
    label: str
    path: str  # as written, with forward slashes
    part: str = ""
    span: tuple[float, float] | None = None
    group: str = ""
    cut_name: str = ""  # what its file may be called if, as in Kinetics, it is already cut to the span

    @property
    def folders(self) -> list[str]:
        return [folder for folder in self.path.split("/")[:-1] if folder]

    @property
    def stem(self) -> str:
        return listed_stem(self.path)

    @property
    def name(self) -> str:
        return self.cut_name or self.stem

    @property
    def names_its_class(self) -> bool:
        return bool(folders := self.folders) and letters(folders[-1]) == letters(self.label)


def slashed(path: str) -> str:
    if "/" not in path and "\\" not in path:
        return path
    pieces = [piece.strip() for piece in re.split(r"[/\\]", path)]
    return "/" * path.startswith(("/", "\\")) + "/".join(piece for piece in pieces if piece not in ("", "."))


def listed_stem(path: str) -> str:
    name = path.rpartition("/")[2]
    return name.rpartition(".")[0] if extension_of(name) in LISTED_TYPES else name


def is_file_name(text: str) -> bool:
    return extension_of(text) in LISTED_TYPES and "://" not in text


def folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


@cache
def letters(name: str) -> str:
    """Tools differ in what they do to a class's spaces, brackets and apostrophes."""
    return re.sub(r"[\W_]", "", folded(name)) or name


def tidied(rows: Iterable[Row]) -> list[Row]:
    """In order and without repeats; a class or group that is typed in several ways gets its commonest."""
    listed = list(itertools.islice(rows, MAX_ITEMS + 1))
    if len(listed) > MAX_ITEMS:
        raise UserError(f"The lists name more than the limit of {MAX_ITEMS:,} videos. List fewer.")
    labels, groups = _spellings(row.label for row in listed), _spellings(row.group for row in listed)
    distinct = {Row(labels[r.label], r.path, r.part, r.span, groups[r.group], r.cut_name) for r in listed}
    return sorted(distinct, key=lambda row: (*_short(row), row.path, row.span or (), row.group))


def rows_digest(rows: list[Row]) -> str:
    """Changes when the rows' meaning does. Manifests store it, so plain rows keep their four values."""
    extensions: dict[tuple[str, ...], set[str]] = {}
    for row in rows:
        extensions.setdefault(_short(row), set()).update([extension_of(row.path)] * is_file_name(row.path))

    def meaning(row: Row) -> tuple[object, ...]:
        above = tuple(folder for folder in row.folders[:-1] if not GROUPING.fullmatch(folder))
        more = (
            above,
            not row.cut_name and row.span,
            row.group,
            len(extensions[_short(row)]) > 1 and row.path,
        )
        return _short(row) + (more if any(more) else ())

    return digest(list(dict.fromkeys(map(meaning, rows))))


def _short(row: Row) -> tuple[str, ...]:
    folder = "" if row.part and row.names_its_class else "".join(row.folders[-1:])
    return row.label, row.name, row.part, folder


def _spellings(names: Iterable[str]) -> dict[str, str]:
    uses = Counter(names)
    meanings = {
        name: " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split()).rstrip(".")
        for name in uses
    }
    ranked = sorted(uses, key=lambda name: (uses[name], name.isascii(), -len(name), "_" not in name, name))
    commonest = {meanings[name]: " ".join(unicodedata.normalize("NFC", name).split()) for name in ranked}
    return {name: commonest[meanings[name]] for name in uses}
