"""Sheets as terminal text, Markdown, LaTeX and CSV."""

import dataclasses
import textwrap
from collections.abc import Callable, Sequence

from tabulate import tabulate

from pipeline.tables import escaping
from pipeline.tables.cells import Cell
from pipeline.tables.sheets import Sheet


def as_terminal(sheet: Sheet) -> str:
    notes = [textwrap.fill(escaping.one_line(note), 110, subsequent_indent="  ") for note in sheet.notes]
    heading = [f"[{sheet.name}] {sheet.title}", escaping.one_line(sheet.subtitle)]
    return "\n".join([*heading, "", _grid(sheet, "simple", escaping.one_line), "", *notes, ""])


def as_markdown(sheet: Sheet) -> str:
    heading = f"## {escaping.markdown(sheet.title)}\n\n{escaping.markdown(sheet.subtitle)}"
    notes = "".join(f"- {escaping.markdown(note)}\n" for note in sheet.notes)
    return f"{heading}\n\n{_grid(sheet, 'pipe', escaping.markdown)}\n\n{notes}"


def as_latex(sheet: Sheet) -> str:
    """A float to \\input; it needs no package."""
    lines = [" & ".join(map(_latex_cell, row)) + r" \\" for row in [sheet.header, *sheet.grid]]
    caption = escaping.latex(f"{sheet.title}: {sheet.subtitle}.")
    notes = escaping.latex(" ".join(sheet.notes)).replace("--", "-{}-").replace("`", "")
    return "\n".join(
        [
            r"\begin{table*}",
            r"\centering\scriptsize\setlength{\tabcolsep}{3pt}",
            rf"\caption{{{caption}}}\label{{tab:{sheet.name}}}",
            rf"\begin{{tabular}}{{l{'c' * (len(sheet.header) - 1)}}}",
            *(r"\hline", lines[0], r"\hline", *lines[1:], r"\hline"),
            r"\end{tabular}",
            rf"\par\smallskip\parbox{{\linewidth}}{{{notes}}}",
            "\\end{table*}\n",
        ]
    )


def as_csv(sheets: Sequence[Sheet]) -> str:
    cells = [cell for sheet in sheets for row in sheet.cells for cell in row]
    rows = (
        [round(value, 3) if isinstance(value, float) else value for value in vars(cell).values()]
        for cell in cells
    )
    return escaping.csv_text([field.name for field in dataclasses.fields(Cell)], rows)


def _grid(sheet: Sheet, style: str, escape: Callable[[str], str]) -> str:
    header, *rows = ([escape(text) for text in row] for row in [sheet.header, *sheet.grid])
    return tabulate(rows, header, style, disable_numparse=True)


def _latex_cell(text: str) -> str:
    """Long cells take two lines, so that the table fits the page."""
    pieces = text.replace(" (", "\n(").replace("-way ", "-way\n").replace(" a step", "\na step").split("\n")
    stacked = r"\\".join(map(escaping.latex, pieces))
    return rf"\begin{{tabular}}[t]{{@{{}}c@{{}}}}{stacked}\end{{tabular}}" if len(pieces) > 1 else stacked
