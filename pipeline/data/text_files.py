"""Lists and CSVs, as people save them."""

import csv
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from features.errors import UserError

SEPARATORS = ",;\t|"
TITLE_ROWS = 10


def read_lines(path: Path) -> Iterator[str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            for line in file:
                if "\0" in line:
                    raise UnicodeError
                yield line
    except UnicodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel: CSV UTF-8).") from None
    except FileNotFoundError:
        raise UserError(f"{path} does not exist. Check the path.") from None


def read_table(
    path: Path, columns: Mapping[str, Sequence[str]], optional: Sequence[str] = ()
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield (line number, row). `columns` gives the headings that each column may go by, best first."""
    skip, separator, width, places = _find_header(path, columns, optional)
    rows = csv.reader(
        itertools.islice(read_lines(path), skip, None), delimiter=separator, skipinitialspace=True
    )
    try:
        heading = next(rows)
        for cells in rows:
            if (
                not "".join(cells).strip()
                or cells == heading
                or (len(cells) == 1 and cells[0].startswith("#"))
            ):
                continue
            line = skip + rows.line_num
            if "".join(cells[width:]).strip():
                raise UserError(
                    f"{path}, line {line}: more cells than headings. Quote cells with {separator!r}."
                )
            row = {name: cells[place].strip() if place < len(cells) else "" for name, place in places.items()}
            for name, value in row.items():
                if "\n" in value or not (value or name in optional):
                    raise UserError(f"{path}, line {line}: the {name} is empty or its quote is not closed.")
            yield line, row
    except csv.Error as error:
        raise UserError(f"{path}, line {skip + rows.line_num}: {error}. Check its quotes.") from None


def _find_header(
    path: Path, columns: Mapping[str, Sequence[str]], optional: Sequence[str]
) -> tuple[int, str, int, dict[str, int]]:
    for number, line in enumerate(itertools.islice(read_lines(path), TITLE_ROWS)):
        for separator in SEPARATORS:
            headings = [_plain(cell) for cell in next(csv.reader([line[:10_000]], delimiter=separator), [])]
            places = {}
            for name, options in columns.items():
                if present := [option for option in map(_plain, options) if option in headings]:
                    if headings.count(present[0]) > 1:
                        raise UserError(f"{path} has two columns headed {present[0]}. Rename one.")
                    places[name] = headings.index(present[0])
            if all(name in places or name in optional for name in columns):
                return number, separator, len(headings), places
    wanted = "; ".join(" or ".join(options) for name, options in columns.items() if name not in optional)
    raise UserError(f"{path} needs a header row, separated by commas, with these columns: {wanted}.")


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())
