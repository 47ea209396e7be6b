"""Sheets for a paper. They need booktabs alone, and fit the text width of a two-column article."""

import math
import re

from pipeline.runtime import escaping
from pipeline.tables.sheets import Line, Sheet, Shown

# In em of a 10-point article, which is 45.2 wide on A4.
TEXT_WIDTH, COLUMN_WIDTH, COLUMN_GAP, LETTER_WIDTH = 45, 6.1, 1.2, 0.52
MAX_COLUMNS = 5  # more are stacked in panels
PAGE_LINES = 44  # that a float has below its caption


def as_tabular(sheet: Sheet) -> str:
    return _tabular(sheet, sheet.panels(MAX_COLUMNS))


def as_float(sheet: Sheet) -> str:
    """With its caption and notes. A table too tall for a page continues in another float."""
    panels, notes = (
        sheet.panels(MAX_COLUMNS),
        " ".join(note.text for note in sheet.notes if note.is_for_paper),
    )
    titles = [line.title for line in _filled(sheet.lines + sheet.differences)]
    height = 5 + sum(math.ceil(_width(title) / _room(panels)) for title in titles)
    step, floats = max(1, int((PAGE_LINES - _width(notes) / TEXT_WIDTH) // height)), []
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


def _tabular(sheet: Sheet, panels: list[list[int]]) -> str:
    width, room = max(map(len, panels)), _room(panels)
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
    for span in sheet.spans(columns):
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


def _room(panels: list[list[int]]) -> float:
    """For the methods' names."""
    return TEXT_WIDTH - COLUMN_WIDTH * max(map(len, panels))


def _width(text: str) -> float:
    """A generous estimate. A letter that pdfLaTeX lacks is written as its code point."""
    wide, missing = (len(re.findall(pattern, text)) for pattern in ("[A-Zmw%&#@+=<>]", "[^ -ÿ]"))
    return LETTER_WIDTH * (len(text) + 0.9 * wide + 8 * missing)


def _within(text: str, room: float, alignment: str) -> str:
    if _width(text) <= room:
        return _text(text)
    return rf"\parbox[t]{{{room:.1f}em}}{{{alignment} {_text(text, int(room))}\strut}}"


def _text(text: str, longest: int = 24) -> str:
    """Escaped, with places to break in long words such as paths."""
    pieces = re.split(rf"([^ ]{{{longest + 1},}})", text.replace("`", ""))
    pieces[1::2] = [
        "\0".join(re.findall(rf"[^-_/.+]{{1,{longest}}}[-_/.+]?|.", word)) for word in pieces[1::2]
    ]
    escaped = r"\allowbreak{}".join(map(escaping.latex, "".join(pieces).split("\0")))
    return re.sub("-(?=-)", "-{}", escaped)
