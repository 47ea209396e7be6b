"""Text files, CSVs and .xlsx workbooks, as people save them."""

import csv
import datetime
import itertools
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from features.errors import UserError

SEPARATORS = ",;\t|"
TITLE_ROWS = 10
WORKBOOK_TYPES = (".xlsx", ".xlsm")
OTHER_WORKBOOK_TYPES = (".xls", ".xlsb", ".ods", ".numbers")
SECONDS = re.compile(
    r"(?:(?:(\d+):)?(\d+):)?((?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d\d?)?)\s*(?:s|secs?|seconds?)?",
    re.IGNORECASE,
)
# Only forms that cannot be a decimal fraction: 1,250.5, 1.250,5 and 1 250.
THOUSANDS = re.compile(r"(?<=\d)(,(?=\d{3}\.)|\.(?=\d{3},)| (?=\d{3}\b))")
Cells = tuple[int, list[str]]  # a line's number, and its cells


class NoHeaderError(UserError):
    pass


@dataclass(frozen=True)
class Sheet:
    path: Path
    headings: list[str]
    header_line: int
    grid: Iterator[Cells]  # every row as written, titles and header too; read once, as it is asked for
    separator: str = ""  # of a CSV
    worksheet: str = ""  # of a workbook

    @property
    def rows(self) -> Iterator[Cells]:
        """The rows below the header that hold data: trimmed, with one cell for each heading."""
        width = len(self.headings)
        for line, written in self.grid:
            cells = [_trimmed(cell) for cell in written] + [""] * (width - len(written))
            is_comment = cells[0].startswith("#") and not any(cells[1:])
            if line <= self.header_line or not any(cells) or cells == self.headings or is_comment:
                continue
            if self.separator and any(cells[width:]):
                raise UserError(
                    f"{self.path}, line {line}: more cells than headings. "
                    f"Quote cells with {self.separator!r}."
                )
            yield line, cells[:width]

    def columns(self, *names: str) -> list[int]:
        """Where these headings stand, in the order named, whatever their case and punctuation."""
        headings = [plain(heading) for heading in self.headings]
        present = [name for name in dict.fromkeys(map(plain, names)) if name in headings]
        for name in present:
            if headings.count(name) > 1:
                raise UserError(f"{self.path} has two columns headed {name}. Rename one.")
        return [headings.index(name) for name in present]

    def column(self, *names: str) -> int | None:
        """The one column that goes by any of these headings."""
        places = self.columns(*names)
        if len(places) > 1:
            raise self.ambiguous(places, names[0])
        return places[0] if places else None

    def ambiguous(self, places: Iterable[int], meaning: str) -> UserError:
        headings = " and ".join(self.headings[place] for place in sorted(places))
        return UserError(
            f"{self.path}: the columns {headings} could each give the {meaning}. "
            "Keep the heading of the right one, and rename the rest (to notes, say)."
        )


def read_sheet(path: Path, *required: Sequence[str]) -> Sheet:
    """The table whose header has each required column, under one of the headings given for it."""
    if path.suffix.lower() in OTHER_WORKBOOK_TYPES:
        raise UserError(f"{path} cannot be read in this format. Save it as .xlsx or CSV.")
    wanted = [set(map(plain, names)) for names in required]

    def is_header(cells: list[str]) -> bool:
        return all(names & set(map(plain, cells)) for names in wanted)

    if path.suffix.lower() in WORKBOOK_TYPES:
        tables = {}
        for title, grid in _worksheets(path).items():
            if headers := [(line, cells) for line, cells in grid[:TITLE_ROWS] if is_header(cells)]:
                line, cells = headers[0]
                tables[title] = Sheet(path, list(map(_trimmed, cells)), line, iter(grid), worksheet=title)
        if len(tables) > 1:
            raise UserError(f"{path} has such a table in {' and '.join(tables)}. Keep one worksheet of them.")
        if tables:
            return tables.popitem()[1]
    else:
        for line, text in enumerate(itertools.islice(read_lines(path), TITLE_ROWS), 1):
            for separator in SEPARATORS:
                if is_header(cells := _cells(text[:10_000], separator)):
                    return Sheet(
                        path, list(map(_trimmed, cells)), line, _grid(path, line, separator), separator
                    )
    columns = "; ".join(" or ".join(names[:4]) for names in required)
    raise NoHeaderError(f"{path} needs a header row with these columns: {columns}.")


def read_lines(path: Path) -> Iterator[str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            for line in file:
                if "\0" in line:
                    raise UnicodeError
                yield line
    except UnicodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel: CSV UTF-8).") from None
    except OSError as error:
        raise _unopened(path, error) from None


def seconds(text: str) -> float | None:
    """The value of 83.5, 83,5, 1:23.5 or 0:01:23.5; None for anything else."""
    if len(text) > 40:
        return None
    if not (match := SECONDS.fullmatch(THOUSANDS.sub("", unicodedata.normalize("NFKC", text).strip()))):
        return None
    hours, minutes, rest = int(match[1] or 0), int(match[2] or 0), float(match[3].replace(",", "."))
    if (match[2] and rest >= 60) or (match[1] and minutes >= 60):
        return None
    return round(3600 * hours + 60 * minutes + rest, 6)


def plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def _cells(text: str, separator: str) -> list[str]:
    return next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])


def _grid(path: Path, header_line: int, separator: str) -> Iterator[Cells]:
    lines = read_lines(path)
    for line, title in enumerate(itertools.islice(lines, header_line - 1), 1):
        yield line, _cells(title[:10_000], separator)  # alone, since a title may open a quote and leave it
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for cells in rows:
            yield header_line - 1 + rows.line_num, cells
    except csv.Error as error:
        raise UserError(
            f"{path}, line {header_line - 1 + rows.line_num}: {error}. Check its quotes."
        ) from None


def _trimmed(cell: str) -> str:
    """Without outer spaces, or the apostrophe that keeps a spreadsheet from running text as a formula."""
    text = cell.strip()
    return text[1:] if text.startswith(("'=", "'+", "'-", "'@")) else text


def _worksheets(path: Path) -> dict[str, list[Cells]]:
    import openpyxl

    grids = {}
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # about styles that it drops
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # some programs state a wrong size
                    grids[sheet.title] = list(enumerate(([*map(_shown, row)] for row in sheet.rows), 1))
    except zipfile.BadZipFile, KeyError, ValueError, SyntaxError:  # XML errors are SyntaxErrors
        raise UserError(
            f"{path} is not an .xlsx workbook, or has a password. Save it again as .xlsx or CSV."
        ) from None
    except OSError as error:
        raise _unopened(path, error) from None
    return grids


def _shown(cell: Any) -> str:
    """A cell as the spreadsheet shows it, but with all of its digits."""
    value = cell.value
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if isinstance(value, datetime.timedelta):
        minutes, rest = divmod(value.total_seconds(), 60)
        clock = f"{minutes // 60:.0f}:{minutes % 60:02.0f}"
        # A typed 1:30 is stored as an hour and a half, but shown, and saved to CSV, as it was typed.
        if not rest and "s" not in cell.number_format.lower():
            return clock
        return f"{clock}:{rest:06.3f}".removesuffix(".000")
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, int | float) and value == int(value) and not isinstance(value, bool):
        return str(int(value)).zfill(len(cell.number_format) if set(cell.number_format) == {"0"} else 0)
    return "" if value is None else str(value)


def _unopened(path: Path, error: OSError) -> UserError:
    cause = "does not exist" if isinstance(error, FileNotFoundError) else f"cannot be read ({error.strerror})"
    return UserError(f"{path} {cause}. Check the path.")
