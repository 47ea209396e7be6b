"""Split lists and annotation files, as this field's tools write them, to rows."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from features.errors import UserError
from features.manifest import PARTS
from pipeline.data.annotations import read_table
from pipeline.data.collection import MAX_ITEMS
from pipeline.data.finding import GROUPING, is_visible
from pipeline.data.rows import LISTED_TYPES, Row, is_file_name, letters, slashed, tidied
from pipeline.data.sheets import WORKBOOK_TYPES, NoHeaderError, read_lines
from pipeline.runtime.workspace import log

TITLE_LINES, MAX_LINE = 3, 4096
# For each part, in the order tried: train.list or trainlist03.txt; train.xlsx; k400_train_list_videos.txt.
LIST_NAMES = (
    r"{}.*\.(list|txt|csv)",
    r"{}.*\.(xlsx|json|tsv)",
    r".*[-_. ]{}.*\.(list|txt|csv|xlsx|json|tsv)",
)
HMDB51_LIST = re.compile(r".+_test_split\d\.txt")
UCF101_LISTS = {"trainlist01.txt", "testlist01.txt"}
HYRSM = re.compile(r"((?:train|val|test)\d+)//(.+)")
EXTENSIONS = "|".join(extension[1:] for extension in sorted(LISTED_TYPES))
FILE_AND_CLASS = re.compile(rf'(.+\.(?:{EXTENSIONS}))"?[\s,;|]+"?([^/\\,;\t|"]+)', re.IGNORECASE)
PATH_AND_NUMBERS = re.compile(r'(.*?[^\s,;|"])"?((?:[\s,;|]+"?\d+"?)+)')


class Line(NamedTuple):
    number: int
    path: str
    given: str = ""  # the class's number or name, if the line has one beside its path

    @property
    def folder(self) -> str:
        return "".join(self.path.split("/")[-2:-1])


def find_lists(folder: Path, parts: Sequence[str] = PARTS) -> dict[str, Path]:
    """The list of each part. A folder with a test list alone gives just that."""
    names = sorted(path.name for path in folder.iterdir() if is_visible(path.name) and path.is_file())
    found = {part: _named_for(part, names) for part in PARTS}
    if any(map(HMDB51_LIST.fullmatch, names)):
        raise _official("HMDB51", folder)
    if set(names) >= UCF101_LISTS and not found["val"]:
        raise _official("UCF101", folder)
    if not (found["train"] or found["val"]) and found["test"]:
        parts = ["test"]
    for part in parts:
        if len(found[part]) != 1:
            raise UserError(
                f"{folder} must hold exactly one {part} list, such as {part}.list; "
                f"found {', '.join(found[part]) or 'none'}."
            )
    return {part: folder / found[part][0] for part in parts}


def read_lists(lists: dict[str, Path]) -> list[Row]:
    rows = _read([(path, part) for part, path in lists.items()])
    parts: dict[str, str] = {}
    for row in rows:
        if parts.setdefault(row.label, row.part) != row.part:
            raise UserError(
                f"The class {row.label} is in both {lists[parts[row.label]]} and {lists[row.part]}. Few-shot "
                "lists split classes, not videos: keep each class, and each class number, in one list."
            )
    for part, path in lists.items():
        if part not in parts.values():
            raise UserError(f"{path} names no video. Write one class/name on each line.")
    return rows


def read_annotations(paths: Sequence[Path], *, may_lack_labels: bool = False) -> list[Row]:
    if not (rows := _read([(path, "") for path in paths], may_lack_labels)):
        raise UserError(
            f"{paths[0]} names no video. Give it the columns video and label, and a row for each."
        )
    return rows


def _read(files: list[tuple[Path, str]], may_lack_labels: bool = False) -> list[Row]:
    rows: list[Row] = []
    lists = {}
    for path, part in files:
        if HMDB51_LIST.fullmatch(path.name):
            raise _official("HMDB51", path.parent)
        try:
            rows += read_table(path, part, may_lack_labels=may_lack_labels)
        except NoHeaderError as error:
            if path.suffix.lower() in WORKBOOK_TYPES:
                raise
            lists[path, part] = _lines(path, error)
    # Where each class number has a folder to itself, the folder is the better name.
    by_folder = all(map(_folders_are_classes, lists.values())) and not all(
        GROUPING.fullmatch(line.folder) for lines in lists.values() for line in lines
    )
    for (path, part), lines in lists.items():
        for line in lines:
            is_number = re.fullmatch(r"(train|val|test)?\d+", line.given)
            if not (label := line.folder if not line.given or (is_number and by_folder) else line.given):
                raise UserError(
                    f"{path}, line {line.number}: expected class/name, or a path and then its class; "
                    f"found {line.path[:80]!r}."
                )
            rows.append(Row(label, line.path, part))
    return tidied(rows)


def _lines(path: Path, no_header: NoHeaderError) -> list[Line]:
    texts: dict[int, str] = {}
    for number, written in enumerate(read_lines(path), 1):
        if len(written) > MAX_LINE or len(texts) > MAX_ITEMS:
            raise UserError(
                f"{path}, line {number}: a list has up to {MAX_ITEMS:,} lines of up to {MAX_LINE:,} "
                "characters. Give one video on each."
            )
        text = written.strip().rstrip(",;\t").strip().strip('"')
        if text and not (text.startswith("#") and (text.startswith("# ") or "/" not in text)):
            texts[number] = text
    entries = (n for n, text in texts.items() if re.search(r"[/\\]", text) or FILE_AND_CLASS.fullmatch(text))
    numbered = (n for n, text in texts.items() if PATH_AND_NUMBERS.fullmatch(text))
    first = next(entries, None) or next(numbered, None)
    titles = {n: texts.pop(n) for n in list(texts) if first is None or n < first}
    if titles and (not texts or max(titles) > TITLE_LINES):
        raise UserError(f"{no_header} Or give each line as class/name, or as a path and then its class.")
    lines = _with_numbers(path, texts) or [_line(number, text) for number, text in texts.items()]
    for title in titles.values():
        if re.search("[,;\t|]", title) and any(line.given for line in lines):
            raise no_header  # headings that we do not know: the second column could be anything
        log.info("%s: taking %r for a title.", path, title[:80])
    for line in lines:
        if re.search(rf"\.({EXTENSIONS})\"?[,;\t|]", line.path, re.IGNORECASE):
            raise no_header
    return lines


def _line(number: int, text: str) -> Line:
    if match := HYRSM.fullmatch(text):
        return Line(number, slashed(match[2]), match[1])
    if not is_file_name(text) and (match := FILE_AND_CLASS.fullmatch(text)):
        return Line(number, slashed(match[1]), match[2].strip())
    return Line(number, slashed(text))


def _with_numbers(path: Path, texts: dict[int, str]) -> list[Line]:
    """Lines of `path class` or `path frames class`, if that is what the numbers that end them are."""
    matches = {n: match for n, text in texts.items() if (match := PATH_AND_NUMBERS.fullmatch(text))}
    numbers = {n: re.findall(r"\d+", match[2]) for n, match in matches.items()}
    lines = [Line(n, slashed(match[1]), str(int(numbers[n][-1]))) for n, match in matches.items()]
    if not lines or len(lines) < len(texts):
        return []
    counts = set(map(len, numbers.values()))
    # The number may instead end a name that has no extension, as in `diving/take 2`.
    if any(line.folder and not is_file_name(line.path) for line in lines):
        is_repeated = len({line.path for line in lines}) < len(set(texts.values()))
        is_named = counts == {1} and not all(GROUPING.fullmatch(line.folder) for line in lines)
        if is_repeated or (is_named and not _folders_are_classes(lines)):
            return []
    if len(counts) > 1 or max(counts) > 2:
        line = max(numbers, key=lambda n: len(numbers[n]))
        raise UserError(
            f"{path}, line {line}: a path may be followed by its class, or by its frame count and class, the "
            "same on every line. For spans, use a sheet with the columns video, label, start and end."
        )
    folders, classes = {line.folder for line in lines}, {line.given for line in lines}
    if len(classes) > max(len(folders), len(lines) / 2) and all(
        f and not GROUPING.fullmatch(f) for f in folders
    ):
        raise UserError(
            f"{path}: the number that ends a line is read as its class, but these nearly all differ. If the "
            "folders are the classes, remove the numbers; if not, add the header row path,label."
        )
    return lines


def _folders_are_classes(lines: Iterable[Line]) -> bool:
    pairs = {(letters(line.folder), line.given) for line in lines if line.given}
    return len({folder for folder, _ in pairs} - {""}) == len({given for _, given in pairs}) == len(pairs)


def _named_for(part: str, names: list[str]) -> list[str]:
    for pattern in LIST_NAMES:
        if matches := [name for name in names if re.fullmatch(pattern.format(part), name, re.IGNORECASE)]:
            return matches
    return []


def _official(name: str, folder: Path) -> UserError:
    return UserError(
        f"{folder} holds {name}'s official lists, which split videos and not classes. Few-shot parts share "
        f"no class: use --split {name.lower()} for the published few-shot split."
    )
