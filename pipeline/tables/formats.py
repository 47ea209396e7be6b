"""Sheets as terminal text, Markdown and CSV."""

import dataclasses
import textwrap
from collections.abc import Sequence

from tabulate import tabulate

from pipeline.runtime import escaping
from pipeline.tables.cells import Cell
from pipeline.tables.sheets import Sheet

TERMINAL_COLUMNS = 6
COLUMNS = [field.name for field in dataclasses.fields(Cell) if field.compare]


def as_terminal(sheet: Sheet) -> str:
    notes = [
        textwrap.fill(escaping.one_line(note.text), 110, subsequent_indent="  ")
        for note in sheet.notes
        if not note.is_about_published
    ]
    heading = [f"[{sheet.table.name}] {sheet.table.title}", escaping.one_line(sheet.subtitle)]
    panels = sheet.panels(range(len(sheet.headings)), TERMINAL_COLUMNS)
    grids = [_grid(sheet, columns, is_terminal=True) + "\n" for columns in panels]
    return "\n".join([*heading, "", *grids, *notes, ""])


def as_markdown(sheet: Sheet) -> str:
    heading = f"## {escaping.markdown(sheet.table.title)}\n\n{escaping.markdown(sheet.subtitle)}"
    notes = "".join(f"- {escaping.markdown(note.text)}\n" for note in sheet.notes if not note.is_diagnostic)
    return f"{heading}\n\n{_grid(sheet, range(len(sheet.headings)), is_terminal=False)}\n\n{notes}"


def as_csv(sheets: Sequence[Sheet]) -> str:
    rows = ([getattr(cell, name) for name in COLUMNS] for sheet in sheets for cell in sheet.cells)
    return escaping.csv_text(
        COLUMNS, ([round(v, 3) if isinstance(v, float) else v for v in row] for row in rows)
    )


def _grid(sheet: Sheet, columns: Sequence[int], is_terminal: bool) -> str:
    """The terminal's first panel also has the diagnostics."""
    extras, escape = is_terminal and 0 in columns, escaping.one_line if is_terminal else escaping.markdown
    rows: list[list[object]] = [["model", *(sheet.headings[n] for n in columns), *sheet.diagnostics * extras]]
    for line in sheet.lines + sheet.differences:
        rows.append([line.name, *(line.shown[n] for n in columns), *line.diagnostics * extras])
    header, *body = ([escape(str(text)) for text in row] for row in rows)
    return tabulate(body, header, "simple" if is_terminal else "pipe", disable_numparse=True)
