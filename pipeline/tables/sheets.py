"""A table as people read it, ready for any format."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from pipeline.caching.remembered import DEMO_NAME
from pipeline.tables.cells import Cell, cells_of
from pipeline.tables.definitions import TABLES, Table
from pipeline.tables.notes import Note, notes_of, published_note
from pipeline.tables.planning import PlannedRow, PlannedTable

PART_NAMES = {"val": "validation", "test": "test"}
# Columns of the report that appear when any row has a value for them.
DIAGNOSTICS = {"chosen_step": "chosen step", "evictions": "evictions a step", "attention": "attention"}


class Heading(NamedTuple):
    group: str  # spans its neighbours that have the same
    shot: str

    def __str__(self) -> str:
        return f"{self.group} {self.shot}".strip()


class Shown(NamedTuple):
    """One cell, as text."""

    figure: str = "–"
    interval: str = ""
    aside: str = ""
    published: float | None = None
    is_best: bool = False  # no competing figure is higher
    is_winner: bool = False  # and the others are lower by more than the intervals

    def __str__(self) -> str:
        return (
            self.figure + f" ± {self.interval}" * bool(self.interval) + f" ({self.aside})" * bool(self.aside)
        )


@dataclass(frozen=True)
class Line:
    name: str
    title: str
    shown: list[Shown]
    cells: list[Cell]
    diagnostics: list[str]


@dataclass(frozen=True)
class Sheet:
    table: Table
    subtitle: str
    headings: list[Heading]
    diagnostics: list[str]  # their headings
    lines: list[Line]
    differences: list[Line]  # paired, between two of the lines
    notes: list[Note]

    @property
    def cells(self) -> list[Cell]:
        return [cell for line in self.lines for cell in line.cells]

    def spans(self, columns: Iterable[int]) -> list[list[int]]:
        """Neighbours under one heading."""
        return [list(span) for _, span in groupby(columns, lambda column: self.headings[column].group)]

    def panels(self, columns: Iterable[int], width: int) -> list[list[int]]:
        """The columns, in rows of at most `width`. Those under one heading stay together where they can."""
        panels: list[list[int]] = [[]]
        for span in self.spans(columns):
            if panels[-1] and len(panels[-1]) + len(span) > width:
                panels.append([])
            panels[-1] += span
        return [part.tolist() for panel in panels for part in np.array_split(panel, -(-len(panel) // width))]


def make_sheet(planned: PlannedTable) -> Sheet:
    table, grid = planned.table, cells_of(planned)
    columns, flat = list(zip(*grid, strict=True)), [cell for cells in grid for cell in cells]
    names = DIAGNOSTICS | ({"vocabulary": "labels"} if table.compares_labels else {})
    diagnostics = [name for name in names if any(getattr(cell, name) is not None for cell in flat)]
    lines = []
    for row, cells in zip(planned.rows, grid, strict=True):
        shown = [
            _shown(
                cell, [] if table.ways_are_rows else [other for other in column if other is not cell], table
            )
            for cell, column in zip(cells, columns, strict=True)
        ]
        shown = [s._replace(published=p) for s, p in zip(shown, _published(table, row), strict=True)]
        lines.append(
            Line(row.row.name, row.title, shown, cells, [_values(cells, name) for name in diagnostics])
        )
    by_name = {line.name: line for line in lines}
    differences = [
        _difference(line, by_name[row.row.versus], row.row.gain_title)
        for row, line in zip(planned.rows, lines, strict=True)
        if row.row.versus and any(cell.versus for cell in line.cells)
    ]
    notes = notes_of(planned, grid)
    if any(shown.published for line in lines for shown in line.shown):
        notes.append(published_note(planned))
    asked = [cell.protocol.way for cell in planned.rows[0].cells]
    headings = [_heading(column, way, planned) for column, way in zip(columns, asked, strict=True)]
    return Sheet(
        table, _subtitle(planned), headings, [names[n] for n in diagnostics], lines, differences, notes
    )


def _subtitle(planned: PlannedTable) -> str:
    split, part = planned.splits[0], planned.table.part
    manifest, trained_on = split.manifest(part), split.manifest("train")
    name = f"{manifest.name} (synthetic clips, light preset)" if manifest.name == DEMO_NAME else manifest.name
    words = [f"{name}, {PART_NAMES[part]} classes" + f", split: {manifest.split}" * bool(manifest.split)]
    if trained_on is not manifest and split.has("train") and trained_on.recipe.media != "image":
        words.append(f"trained on {trained_on.name}")
    return "; ".join([*words, *(one.manifest(part).recipe.describe() for one in planned.splits)])


def _heading(column: tuple[Cell, ...], asked: int | None, planned: PlannedTable) -> Heading:
    first, way = column[0], next((cell.way for cell in column if cell.episodes), asked or "all")
    words = [
        first.backbone if len(planned.splits) > 1 else "",
        "" if planned.table.ways_are_rows else f"{way}-way",
        first.protocol if len(planned.table.queries) > 1 else "",
    ]
    return Heading(", ".join(filter(None, words)), f"{first.shot}-shot")


def _shown(cell: Cell, others: list[Cell], table: Table) -> Shown:
    if cell.accuracy is None:
        return Shown()
    asides = [_signed(cell.gain, cell.gain_ci95)] if cell.versus and cell.versus == table.paired_with else []
    spreads = {"sd": cell.draw_sd, "seed sd": cell.seed_sd, "memory sd": cell.memory_sd}
    asides += [f"{name} {value:.1f}" for name, value in spreads.items() if value is not None]
    rivals = [other for other in others if other.accuracy is not None]
    figures = [round(rival.accuracy or 0, 1) for rival in rivals]
    return Shown(
        f"{cell.accuracy:.1f}",
        _tenths(cell.ci95),
        ", ".join(asides),
        is_best=bool(figures) and min(figures) < round(cell.accuracy, 1) >= max(figures),
        is_winner=bool(rivals) and all(is_clearly_above(cell, rival) for rival in rivals),
    )


def is_clearly_above(cell: Cell, other: Cell) -> bool:
    """By the intervals shown, and by the paired one, which also covers the seeds."""
    if cell.accuracy is None or other.accuracy is None or cell.ci95 is None or other.ci95 is None:
        return False
    if cell.accuracy - cell.ci95 <= other.accuracy + other.ci95 or not cell.is_paired_with(other):
        return False
    gain, ci95 = cell.minus(other)
    return ci95 is not None and gain > ci95


def _difference(line: Line, other: Line, title: str) -> Line:
    shown = [
        Shown() if cell.gain is None else Shown(f"{cell.gain:+z.1f}", _tenths(cell.gain_ci95))
        for cell in line.cells
    ]
    name, title = f"{line.name} minus {other.name}", title or f"{line.title} minus {other.title}"
    return Line(name, title, shown, line.cells, [""] * len(line.diagnostics))


def _published(table: Table, row: PlannedRow) -> list[float | None]:
    """Only beside a cell of the paper's own part, ways and shots."""
    figures = table.published.figures.get(row.row.name) if table.published else None
    if not figures:
        return [None] * len(row.cells)
    usual = next(usual for usual in TABLES if usual.published == table.published)
    by_shot = dict(zip(usual.shots, figures, strict=True)) if usual.part == table.part else {}
    return [
        by_shot.get(cell.protocol.shot) if cell.protocol.way in usual.ways else None for cell in row.cells
    ]


def _values(cells: list[Cell], name: str) -> str:
    """One for each backbone."""
    values = {cell.backbone: value for cell in cells if (value := getattr(cell, name)) is not None}
    return " / ".join(f"{round(value, 2):,g}" for value in values.values())


def _tenths(value: float | None) -> str:
    return "" if value is None else f"{value:.1f}"


def _signed(gain: float | None, ci95: float | None) -> str:
    return str(Shown(f"{gain:+z.1f}", _tenths(ci95)))
