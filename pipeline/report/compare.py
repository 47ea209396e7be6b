"""The job behind Compare: paired differences between two runs, or two rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from tabulate import tabulate

from features.catalogue import stream_names
from features.errors import UserError
from pipeline.evaluation.specs import model_name
from pipeline.report.runs import RunFolder, kept_runs
from pipeline.report.settings import LATEST, Comparison
from pipeline.runtime.escaping import csv_text, one_line
from pipeline.runtime.jobs import OneOff
from pipeline.runtime.messages import counted, log
from pipeline.runtime.outputs import Outputs
from pipeline.runtime.settings import resolve, unknown
from pipeline.runtime.workspace import Workspace
from pipeline.tables.cells import Cell
from pipeline.tables.choosing import PUBLISHED
from pipeline.tables.sheets import Shown

FILE = "comparison.csv"
WHICH = ("table", "first", "second", "part", "protocol", "way", "shot", "episodes")
FIGURES = ("first_accuracy", "second_accuracy", "difference", "ci95")


@dataclass(frozen=True)
class Side:
    run: RunFolder
    cells: list[Cell]
    is_row: bool

    @property
    def has_backbones(self) -> bool:
        return len({cell.backbone for cell in self.cells}) > 1


class Compare(OneOff):
    def __init__(self, space: Workspace, given: Mapping[str, Any]) -> None:
        super().__init__(space)
        settings = resolve(Comparison, given)
        if not settings.first:
            runs = ", ".join([*kept_runs(space.root), LATEST])
            raise UserError(
                f"Compare needs --first and --second: two runs ({runs}), or two rows such as cmn."
            )
        self._names = settings.first, settings.second

    def outputs(self) -> dict[str, Path]:
        return {"comparison": self.space.root / "results" / FILE}

    def work(self) -> None:
        first, second = (find_side(self.space.root, name) for name in self._names)
        pairs = matched_cells(first, second)
        if not pairs:
            raise UserError(
                f"{' and '.join(self._names)} have no cell in common: no row, part, ways, shots and kind of "
                "episode. To compare two different rows, name each as RUN:ROW."
            )
        paired = [(ours, theirs) for ours, theirs in pairs if ours.is_paired_with(theirs)]
        if not paired:
            raise UserError(
                f"{' and '.join(self._names)} were scored on different episodes, so they cannot be paired: "
                f"{_cause(first, second, *pairs[0])}."
            )
        rows = [_row(*pair, first.has_backbones or second.has_backbones) for pair in paired]
        Outputs(self.space.root / "results", "comparison").replace({FILE: csv_text((*WHICH, *FIGURES), rows)})
        print(one_line(" minus ".join(self._names)), _as_text(rows), sep="\n\n", flush=True)
        if left := [pair for pair in pairs if not pair[0].is_paired_with(pair[1])]:
            cause = _cause(first, second, *left[0])
            log.warning(
                "Left out, as scored on different episodes: %s (%s).", counted(len(left), "cell"), cause
            )


def find_side(workdir: Path, text: str) -> Side:
    """`RUN`, `ROW` or `RUN:ROW`, and perhaps `@BACKBONE`."""
    name, _, backbone = text.partition("@")
    runs, latest = [*kept_runs(workdir), LATEST], RunFolder.named(workdir, LATEST)
    if ":" in name:
        run, _, row = name.partition(":")
    elif name in runs:
        run, row = name, ""
        if latest.exists() and any(cell.name == name for cell in latest.cells()):
            raise UserError(f"{name} is both a run and a row. Write {name}: for the run, or {LATEST}:{name}.")
    else:
        run, row = LATEST, name
    if (run := run or LATEST) not in runs:
        raise unknown("run", run, runs)
    if not (folder := RunFolder.named(workdir, run)).exists():
        raise UserError(f"{folder.path} holds no outcomes to compare. Run EvaluateAll first.")
    cells = folder.cells()
    if row:
        names = {cell.name for cell in cells}
        if not (cells := [cell for cell in cells if cell.name in (row, model_name(row))]):
            raise (
                unknown(f"row of {run}", row, names)
                if ":" in name
                else unknown("run or row", row, [*names, *runs])
            )
    if backbone:
        names, wanted = {cell.backbone for cell in cells}, "+".join(stream_names(backbone))
        if not (cells := [cell for cell in cells if cell.backbone == wanted]):
            raise unknown(f"backbone of {name}", backbone, names)
    return Side(folder, cells, bool(row))


def matched_cells(first: Side, second: Side) -> list[tuple[Cell, Cell]]:
    """Those of one protocol. A row that stands in several tables is compared once."""
    by_row, by_backbone = not (first.is_row or second.is_row), first.has_backbones and second.has_backbones

    def place(cell: Cell) -> tuple[object, ...]:
        row = (cell.name if by_row else "", cell.backbone if by_backbone else "")
        return (*row, cell.part, cell.protocol, cell.way, cell.shot, cell.table.endswith(PUBLISHED))

    places: dict[object, tuple[list[Cell], list[Cell]]] = {}
    for number, side in enumerate((first, second)):
        for cell in side.cells:
            places.setdefault(place(cell), ([], []))[number].append(cell)
    pairs: dict[object, tuple[Cell, Cell]] = {}
    for where, both in places.items():
        for pair in product(*both):
            pairs.setdefault((where, *((cell.name, cell.backbone, cell.dataset) for cell in pair)), pair)
    return list(pairs.values())


def _row(ours: Cell, theirs: Cell, with_backbones: bool) -> list[Any]:
    assert ours.outcomes and theirs.outcomes
    count = min(ours.episodes or 0, theirs.episodes or 0)
    names = [cell.name + f"@{cell.backbone}" * with_backbones for cell in (ours, theirs)]
    accuracies = [100 * outcomes.shares[:, :count].mean() for outcomes in (ours.outcomes, theirs.outcomes)]
    figures = [None if value is None else round(value, 3) for value in (*accuracies, *ours.minus(theirs))]
    return [ours.table, *names, ours.part, ours.protocol, ours.way, ours.shot, count, *figures]


def _as_text(rows: list[list[Any]]) -> str:
    lines = []
    for table, first, second, part, protocol, way, shot, count, ours, theirs, gain, ci95 in rows:
        difference = Shown(f"{gain:+z.1f}", "" if ci95 is None else f"{ci95:.1f}")
        mark = " *" if ci95 is not None and abs(gain) > ci95 else ""
        name = one_line(first if first == second else f"{first} minus {second}")
        cell = f"{way}-way {shot}-shot, {part}"
        lines.append(
            [
                table,
                name,
                cell,
                f"{count:,} {protocol}",
                f"{ours:.1f}",
                f"{theirs:.1f}",
                f"{difference}{mark}",
            ]
        )
    header = ("table", "row", "cell", "paired over", "first", "second", "difference")
    note = (
        "± is the 95% interval over episodes, and over seeds with --repeats; * marks one that leaves out 0."
    )
    return f"{tabulate(lines, header, disable_numparse=True)}\n\n{note}"


def _cause(first: Side, second: Side, ours: Cell, theirs: Cell) -> str:
    if ours.dataset != theirs.dataset:
        return one_line(f"one is on {ours.dataset} and the other on {theirs.dataset}")
    settings = [side.run.record()["settings"] for side in (first, second)]
    for name in ("seed", "groups", "test_split"):
        if len(values := dict.fromkeys(str(one[name]) for one in settings)) > 1:
            flag = f"--{name.replace('_', '-')}"
            return (
                f"{flag} was {' and '.join(values).replace('None', 'unset')}. Run both with the same {flag}"
            )
    return "their videos, classes or groups differ. Use one split, and --backbones A,B for two backbones"
