"""Sheets as terminal text, Markdown and CSV."""

import dataclasses
import textwrap
from collections.abc import Callable, Sequence

from tabulate import tabulate

from pipeline.runtime import escaping
from pipeline.tables.cells import Cell
from pipeline.tables.sheets import Sheet

COLUMNS = [field.name for field in dataclasses.fields(Cell) if field.compare]


def as_terminal(sheet: Sheet) -> str:
    notes = [
        textwrap.fill(escaping.one_line(note.text), 110, subsequent_indent="  ")
        for note in sheet.notes
        if not note.is_about_published
    ]
    heading = [f"[{sheet.table.name}] {sheet.table.title}", escaping.one_line(sheet.subtitle)]
    return "\n".join([*heading, "", _grid(sheet, "simple", escaping.one_line, True), "", *notes, ""])


def as_markdown(sheet: Sheet) -> str:
    heading = f"## {escaping.markdown(sheet.table.title)}\n\n{escaping.markdown(sheet.subtitle)}"
    notes = "".join(f"- {escaping.markdown(note.text)}\n" for note in sheet.notes if not note.is_diagnostic)
    return f"{heading}\n\n{_grid(sheet, 'pipe', escaping.markdown, False)}\n\n{notes}"


def as_csv(sheets: Sequence[Sheet]) -> str:
    rows = ([getattr(cell, name) for name in COLUMNS] for sheet in sheets for cell in sheet.cells)
    return escaping.csv_text(
        COLUMNS, ([round(v, 3) if isinstance(v, float) else v for v in row] for row in rows)
    )


def _grid(sheet: Sheet, style: str, escape: Callable[[str], str], with_diagnostics: bool) -> str:
    header = ["model", *sheet.headings, *sheet.diagnostics * with_diagnostics]
    rows = [
        [line.name, *line.shown, *line.diagnostics * with_diagnostics]
        for line in sheet.lines + sheet.differences
    ]
    header, *rows = ([escape(str(text)) for text in row] for row in [header, *rows])
    return tabulate(rows, header, style, disable_numparse=True)
