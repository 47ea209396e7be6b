"""A CSV or workbook that both a run and the user write to. A run sets its own columns, and keeps the rest."""

import csv
import io
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from features.errors import UserError
from features.fingerprints import stamp
from features.storage import write_file
from pipeline.data.sheets import NoHeaderError, plain, read_sheet

FORMULA_MARKS = tuple("=+-@")
PREDICTION, ANSWER = "prediction", "answer"  # under label_source
Cell = str | float | None


@dataclass
class Row:
    """`cells` has the run's columns: text as read, or values to write. Those left out stay."""

    cells: dict[str, Any] = field(default_factory=dict)
    place: int | None = None  # among the rows as read; None for a new one
    has_more: bool = False  # whether the user has filled cells in other columns

    def text(self, column: str) -> str:
        return self.cells.get(column, "")


class SharedSheet:
    """The file as it stands now. `is_ours` judges from which of `columns` it has."""

    def __init__(
        self, path: Path, columns: Sequence[str], command: str, is_ours: Callable[[set[str]], bool]
    ) -> None:
        if path.is_dir() or path.suffix.lower() in (".html", ".json", ".jsonl", ".xls", ".xlsm", ".ods"):
            raise UserError(f"--csv {path} must name a .csv or .xlsx file.")
        self.path, self._columns = path.resolve(), columns
        self._stamp = self._stamp_now()
        self._grid: list[list[str]] = [[]]
        self._header, self._worksheet = 0, ""
        refusal = f"{path} exists and was not written by {command}. Choose another --csv."
        if self._stamp and path.stat().st_size:
            try:
                sheet = read_sheet(path, ("video",), ("label",))
            except NoHeaderError:
                raise UserError(refusal) from None
            sheet.columns(*columns)  # refuses a heading that stands twice
            self._grid, self._header = [cells for _, cells in sheet.grid], sheet.header_line - 1
            self._worksheet = sheet.worksheet
        headings = [plain(cell) for cell in self._grid[self._header]]
        self._places = {name: headings.index(plain(name)) for name in columns if plain(name) in headings}
        self.present = set(self._places)
        if headings and not is_ours(self.present):
            raise UserError(refusal)
        ours = set(self._places.values())
        self.rows = [
            Row(
                {name: _unguarded(cells[at]) for name, at in self._places.items() if at < len(cells)},
                place,
                any(cell.strip() for at, cell in enumerate(cells) if at not in ours),
            )
            for place, cells in enumerate(self._grid)
            if place > self._header and "".join(cells).strip()
        ]

    def write(self, rows: Sequence[Row]) -> bool:
        """False, with nothing written, if the file was saved again since it was read."""
        width = max(map(len, self._grid))
        missing = [name for name in self._columns if name not in self._places]
        places = self._places | {name: width + number for number, name in enumerate(missing)}
        lines = [Row(place=place) for place in range(self._header)]
        lines += [Row({name: name for name in self._columns}, self._header), *rows]
        changes = [(row.place, {places[name]: cell for name, cell in row.cells.items()}) for row in lines]
        is_workbook = self.path.suffix.lower() == ".xlsx"
        content = self._workbook(changes) if is_workbook else self._csv(changes, width + len(missing))
        if self._stamp_now() != self._stamp:
            return False
        write_file(self.path, content)
        return True

    def _stamp_now(self) -> str:
        return stamp(self.path) if self.path.exists() else ""

    def _csv(self, changes: list[tuple[int | None, dict[int, Cell]]], width: int) -> str:
        buffer = io.StringIO()
        writer = csv.writer(buffer, lineterminator="\n")
        for place, new in changes:
            old = [] if place is None else self._grid[place]
            cells: list[Cell] = [*old, *[""] * (width - len(old))]
            for at, cell in new.items():
                cells[at] = f"'{cell}" if isinstance(cell, str) and _needs_guard(cell) else cell
            writer.writerow(cells)
        return buffer.getvalue()

    def _workbook(self, changes: list[tuple[int | None, dict[int, Cell]]]) -> bytes:
        """Her other sheets stay, and her formulas, colours and comments move with their rows."""
        import openpyxl
        from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
        from openpyxl.formula.translate import Translator

        is_new = not self.present
        book = openpyxl.Workbook() if is_new else openpyxl.load_workbook(self.path)
        sheet: Any = book.worksheets[0] if is_new else book[self._worksheet]
        old_rows = [] if is_new else list(sheet.iter_rows(min_row=1, min_col=1))
        moved = {number for number, (place, _) in enumerate(changes) if place != number}
        if moved or len(old_rows) > len(changes):
            first = min(moved, default=len(changes))
            sheet.delete_rows(first + 1, len(old_rows))
            for number, (place, _) in list(enumerate(changes))[first:]:
                for old in old_rows[place] if place is not None and not is_new else ():
                    cell = sheet.cell(number + 1, old.column, old.value)
                    if old.data_type == "f" and isinstance(old.value, str):
                        cell.value = Translator(old.value, old.coordinate).translate_formula(cell.coordinate)
                    cell.data_type, cell._style = old.data_type, copy(old._style)
                    if old.comment:
                        cell.comment = copy(old.comment)
                    if old.hyperlink:
                        cell.hyperlink = copy(old.hyperlink)
        for number, (_, new) in enumerate(changes):
            for at, value in new.items():
                cell = sheet.cell(number + 1, at + 1)
                if isinstance(value, str) and value:
                    printable = value.encode(errors="backslashreplace").decode()
                    cell.value = ILLEGAL_CHARACTERS_RE.sub(" ", printable)
                    cell.data_type, cell.number_format = "s", "@"
                else:
                    cell.value = None if value == "" else value
        if is_new:
            sheet.freeze_panes = "B2"
            for heading in sheet[1]:
                sheet.column_dimensions[heading.column_letter].width = 36 if heading.column == 1 else 20
        buffer = io.BytesIO()
        book.save(buffer)
        return buffer.getvalue()


def _needs_guard(text: str) -> bool:
    return text.lstrip("'").lstrip().startswith(FORMULA_MARKS)


def _unguarded(cell: str) -> str:
    return (cell[1:] if cell.startswith("'") and _needs_guard(cell) else cell).strip()
