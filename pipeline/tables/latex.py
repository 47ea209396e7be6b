"""Sheets for a paper. They need booktabs alone, and fit the text width of a two-column article."""

import math
import re
from typing import NamedTuple

from pipeline.runtime import escaping
from pipeline.tables.sheets import Line, Sheet, Shown

# In em of a 10-point article, which is 45.2 wide on A4.
TEXT_WIDTH, FIGURE_WIDTH, HEADING_WIDTH, COLUMN_GAP, LETTER_WIDTH = 45, 6.1, 10, 1.2, 0.52
NAME_WIDTH = 14  # the least that the methods' names get; columns that do not fit are stacked in panels
PAGE_LINES = 44  # that a float has below its caption


class Layout(NamedTuple):
    panels: list[list[int]]
    name_width: float
    column_width: float


def as_tabular(sheet: Sheet) -> str:
    return _tabular(sheet, _layout(sheet))


def as_float(sheet: Sheet) -> str:
    """With its caption and notes. A table too tall for a page continues in another float."""
    layout, floats = _layout(sheet), []
    notes = " ".join(note.titled or note.text for note in sheet.notes if note.is_for_paper)
    lines = _filled(sheet.lines + sheet.differences)
    height = 5 + sum(math.ceil(_width(line.title) / layout.name_width) for line in lines)
    step = max(1, int((PAGE_LINES - _width(notes) / TEXT_WIDTH) // height))
    for start in range(0, len(layout.panels), step):
        caption = _text(f"{sheet.table.title}{', continued' * bool(start)}: {sheet.subtitle}.")
        label = "" if start else rf"\label{{tab:{sheet.table.name}}}"
        floats += [r"\begin{table*}", r"\centering\sloppy", rf"\caption{{{caption}}}{label}"]
        tabular = _tabular(sheet, layout._replace(panels=layout.panels[start : start + step]))
        floats += [r"\smallskip\small", tabular.rstrip()]
        if start + step >= len(layout.panels):
            floats.append(rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize\raggedright {_text(notes)}}}")
        floats.append(r"\end{table*}")
    return "\n".join([*floats, ""])


def _layout(sheet: Sheet) -> Layout:
    """Of the columns that have a figure. A long heading over a single column makes all columns wider."""
    everything = range(len(sheet.headings))
    columns = [n for n in everything if any(line.cells[n].accuracy is not None for line in sheet.lines)]
    spans = sheet.spans(columns or everything)
    alone = [sheet.headings[span[0]].group for span in spans if len(span) == 1]
    least = HEADING_WIDTH if any(_width(text) > FIGURE_WIDTH - COLUMN_GAP for text in alone) else FIGURE_WIDTH
    panels = sheet.panels(columns or everything, int((TEXT_WIDTH - NAME_WIDTH) / least))
    count, names = max(map(len, panels)), max(_width(line.title) for line in sheet.lines + sheet.differences)
    name_width = min(max(names, _width("Method")), TEXT_WIDTH - least * count)
    return Layout(panels, name_width, (TEXT_WIDTH - name_width) / count)


def _tabular(sheet: Sheet, layout: Layout) -> str:
    rows = [rf"\begin{{tabular}}{{@{{}}l{'c' * max(map(len, layout.panels))}@{{}}}}"]
    for columns in layout.panels:
        rows.append(r"\toprule" if columns is layout.panels[0] else r"\midrule")
        rows += _headings(sheet, columns, layout.column_width)
        for lines in filter(None, map(_filled, (sheet.lines, sheet.differences))):
            rows.append(r"\midrule")
            for line in lines:
                name = _within(line.title, layout.name_width, r"\raggedright")
                rows.append(_row(name, *(_figure(line.shown[n]) for n in columns)))
    return "\n".join([*rows, r"\bottomrule", r"\end{tabular}", ""])


def _headings(sheet: Sheet, columns: list[int], column_width: float) -> list[str]:
    spanning, rules = [], ""
    for span in sheet.spans(columns):
        # TeX gives all of a heading's excess width to its last column, so it stays near their figures'.
        room = min(column_width * len(span), max(FIGURE_WIDTH * len(span), 1.5 * HEADING_WIDTH)) - COLUMN_GAP
        text = _within(sheet.headings[span[0]].group, room, r"\centering", "b")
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


def _width(text: str) -> float:
    """A generous estimate. A letter that pdfLaTeX lacks is written as its code point."""
    wide, missing = (len(re.findall(pattern, text)) for pattern in ("[A-Zmw%&#@+=<>]", "[^ -ÿ]"))
    return LETTER_WIDTH * (len(text) + 0.9 * wide + 8 * missing)


def _within(text: str, room: float, alignment: str, anchor: str = "t") -> str:
    if _width(text) <= room:
        return _text(text, room)
    return rf"\parbox[{anchor}]{{{room:.1f}em}}{{{alignment} {_text(text, room)}\strut}}"


def _text(text: str, room: float = NAME_WIDTH) -> str:
    """Escaped, with places to break in any word that is wider than `room`, such as a path."""
    words = [
        r"\allowbreak{}".join(map(escaping.latex, _pieces(w, room))) for w in text.replace("`", "").split(" ")
    ]
    return re.sub("-(?=-)", "-{}", " ".join(words))


def _pieces(word: str, room: float) -> list[str]:
    """Cut after punctuation where that is enough, and otherwise in halves."""
    if len(word) < 2 or _width(word) <= room:
        return [word]
    parts = re.split(r"(?<=[-_/.+])(?=.)", word)
    parts = parts if len(parts) > 1 else [word[: len(word) // 2], word[len(word) // 2 :]]
    return [piece for part in parts for piece in _pieces(part, room)]
