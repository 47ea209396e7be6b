"""What a run found, in a few lines. Each claim is read off the tables, and none goes beyond its interval."""

from collections.abc import Iterator, Sequence

from pipeline.tables.cells import Cell
from pipeline.tables.sheets import Sheet, is_clearly_above

NAMED_RIVALS = 2


def findings(sheets: Sequence[Sheet]) -> list[tuple[str, str]]:
    """Each with the name of its table."""
    filled = [sheet for sheet in sheets if any(cell.accuracy is not None for cell in sheet.cells)]
    headlines = [sheet for sheet in filled if sheet.table.is_headline and sheet.table.is_grouped] or filled[
        :1
    ]
    found = [(sheet.table.name, " ".join([_leader(sheet), *_differences(sheet)])) for sheet in headlines]
    for published in (sheet for sheet in filled if not sheet.table.is_grouped):
        apart = sheets[sheets.index(published) - 1]
        if gaps := [
            (theirs.accuracy - ours.accuracy)
            for ours, theirs in zip(apart.cells, published.cells, strict=True)
            if ours.accuracy is not None and theirs.accuracy is not None
        ]:
            gap = sum(gaps) / len(gaps)
            text = f"Letting a query share its source with a support moves the mean cell by {gap:+.1f}."
            return [*found, (published.table.name, text)]
    return found


def _leader(sheet: Sheet) -> str:
    """Of the first column that has a figure; where there are several backbones, of that cell under each."""
    first = next(c for n in range(len(sheet.headings)) for c in _column(sheet, n) if c.accuracy is not None)
    entries = [
        (line, c)
        for line in sheet.lines
        for c in line.cells
        if _is_alike(c, first) and c.accuracy is not None
    ]
    entries.sort(key=lambda entry: -(entry[1].accuracy or 0))
    has_backbones = len({cell.backbone for _, cell in entries}) > 1
    names = [line.title + f" on {cell.backbone}" * has_backbones for line, cell in entries]
    top, opening = entries[0][1], f"At {_shape(first)}, "
    score = f"{top.accuracy:.1f}%"
    if len(entries) == 1 or sheet.table.ways_are_rows:
        return f"{opening}{names[0]} scores {score}."
    close = [
        name
        for name, (_, cell) in zip(names[1:], entries[1:], strict=True)
        if not is_clearly_above(top, cell)
    ]
    if not close:
        return (
            f"{opening}{names[0]} leads with {score}, clear of {names[1]} at {entries[1][1].accuracy:.1f}%."
        )
    rivals = (
        " and ".join(close) if len(close) <= NAMED_RIVALS else f"{close[0]} and {len(close) - 1} other rows"
    )
    return f"{opening}{names[0]} is highest with {score}, but within the intervals of {rivals}."


def _differences(sheet: Sheet) -> Iterator[str]:
    for line in sheet.differences:
        cell, shown = next(
            pair for pair in zip(line.cells, line.shown, strict=True) if pair[0].gain is not None
        )
        is_clear = cell.gain_ci95 is not None and abs(cell.gain or 0) > cell.gain_ci95
        doubt = "" if is_clear else ", which could be chance"
        yield f"{line.title}, paired: {shown} points at {cell.shot}-shot{doubt}."
    for line in [line for line in sheet.lines if line.cells[0].attention is not None][:1]:
        yield f"{line.title}'s attention is {line.cells[0].attention:.2f} from uniform, on a scale of 0 to 1."


def _column(sheet: Sheet, number: int) -> list[Cell]:
    return [line.cells[number] for line in sheet.lines]


def _is_alike(cell: Cell, other: Cell) -> bool:
    return (cell.way, cell.shot, cell.protocol) == (other.way, other.shot, other.protocol)


def _shape(cell: Cell) -> str:
    return f"{cell.way}-way {cell.shot}-shot"
