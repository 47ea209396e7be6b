"""Sheets for a paper. They need booktabs alone, and fit the text width of a two-column article."""

import re
from itertools import groupby

from pipeline.runtime import escaping
from pipeline.tables.sheets import Line, Sheet, Shown

# In em of a 10-point article, which is 45.2 wide on A4.
TEXT_WIDTH, COLUMN_WIDTH, COLUMN_GAP, LETTER_WIDTH = 45, 6.1, 1.2, 0.52
MAX_COLUMNS = 5  # more are stacked in panels
MAX_LINES = 36  # of one float


def as_tabular(sheet: Sheet) -> str:
    return _tabular(sheet, _panels(sheet))


def as_float(sheet: Sheet) -> str:
    """With its caption and notes. A table too tall for a page continues in another float."""
    panels, notes = _panels(sheet), " ".join(note.text for note in sheet.notes if note.is_for_paper)
    lines = _filled(sheet.lines + sheet.differences)
    step, floats = max(1, MAX_LINES // (3 + sum(1 + (len(line.title) > 24) for line in lines))), []
    for start in range(0, len(panels), step):
        caption = _text(f"{sheet.table.title}{', continued' * bool(start)}: {sheet.subtitle}.")
        label = "" if start else rf"\label{{tab:{sheet.table.name}}}"
        floats += [
            r"\begin{table*}",
            r"\centering\sloppy",
            rf"\caption{{{caption}}}{label}",
            r"\smallskip\small",
        ]
        floats.append(_tabular(sheet, panels[start : start + step]).rstrip())
        if start + step >= len(panels):
            floats.append(rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize\raggedright {_text(notes)}}}")
        floats.append(r"\end{table*}")
    return "\n".join([*floats, ""])


def _panels(sheet: Sheet) -> list[list[int]]:
    """Columns by number. Those under one heading stay together where they can."""
    panels: list[list[int]] = [[]]
    for columns in _spans(sheet, list(range(len(sheet.headings)))):
        if panels[-1] and len(panels[-1]) + len(columns) > MAX_COLUMNS:
            panels.append([])
        panels[-1] += columns
    return [panel[n : n + MAX_COLUMNS] for panel in panels for n in range(0, len(panel), MAX_COLUMNS)]


def _spans(sheet: Sheet, columns: list[int]) -> list[list[int]]:
    return [list(span) for _, span in groupby(columns, lambda column: sheet.headings[column].group)]


def _tabular(sheet: Sheet, panels: list[list[int]]) -> str:
    width = max(map(len, panels))
    room = TEXT_WIDTH - COLUMN_WIDTH * width
    rows = [rf"\begin{{tabular}}{{@{{}}l{'c' * width}@{{}}}}"]
    for columns in panels:
        rows += [r"\toprule" if columns is panels[0] else r"\midrule", *_headings(sheet, columns)]
        for lines in filter(None, map(_filled, (sheet.lines, sheet.differences))):
            rows.append(r"\midrule")
            rows += [
                _row(_within(line.title, room, r"\raggedright"), *(_figure(line.shown[n]) for n in columns))
                for line in lines
            ]
    return "\n".join([*rows, r"\bottomrule", r"\end{tabular}", ""])


def _headings(sheet: Sheet, columns: list[int]) -> list[str]:
    spanning, rules = [], ""
    for span in _spans(sheet, columns):
        text = _within(sheet.headings[span[0]].group, COLUMN_WIDTH * len(span) - COLUMN_GAP, r"\centering")
        spanning.append(rf"\multicolumn{{{len(span)}}}{{c}}{{{text}}}")
        first = columns.index(span[0]) + 2
        rules += rf"\cmidrule({'l' if span[-1] == columns[-1] else 'lr'}){{{first}-{first + len(span) - 1}}}"
    shots = _row("" if sheet.table.ways_are_rows else "Method", *(sheet.headings[n].shot for n in columns))
    return [_row("", *spanning), rules, shots] if sheet.headings[columns[0]].group else [shots]


def _filled(lines: list[Line]) -> list[Line]:
    return [line for line in lines if any(cell.accuracy is not None for cell in line.cells)]


def _row(*cells: str) -> str:
    return " & ".join(cells) + r" \\"


def _figure(shown: Shown) -> str:
    figure = f"${shown.figure}$" if shown.figure[0] in "+-" else escaping.latex(shown.figure)
    interval = rf"{{\scriptsize\,$\pm${shown.interval}}}" if shown.interval else ""
    return (rf"\textbf{{{figure}}}" if shown.is_best else figure) + interval


def _within(text: str, room: float, alignment: str) -> str:
    """Wraps text that may be wider than `room`. Capitals and the like count for more than a letter."""
    letters = (
        len(text) + 0.9 * len(re.findall(r"[A-Zmw%&#@+=<>]", text)) + 8 * len(re.findall(r"[^ -ÿ]", text))
    )
    if letters * LETTER_WIDTH <= room:
        return _text(text)
    return rf"\parbox[t]{{{room:.1f}em}}{{{alignment} {_text(text, 4 if room < 10 else 12)}\strut}}"


def _text(text: str, longest: int = 24) -> str:
    """Escaped, with places to break in long words such as paths."""
    pieces = re.split(rf"([^ ]{{{longest + 1},}})", text.replace("`", ""))
    pieces[1::2] = [
        "\0".join(re.findall(rf"[^-_/.+]{{1,{longest}}}[-_/.+]?|.", word)) for word in pieces[1::2]
    ]
    escaped = r"\allowbreak{}".join(map(escaping.latex, "".join(pieces).split("\0")))
    return re.sub("-(?=-)", "-{}", escaped)
