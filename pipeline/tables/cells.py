"""Stored scores to figures: one Cell for each line of results.csv."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pipeline.evaluation.statistics import Outcomes, unpack
from pipeline.tables.planning import PlannedCell, PlannedRow, PlannedTable

PROTOCOLS = {"one": "episodes", "rest": "draws", "balanced": "balanced", "unbalanced": "unbalanced"}
OF_TRAINING = ("chosen_step", "evictions", "train_shot", "batch_episodes")


@dataclass(frozen=True)
class Cell:
    table: str
    dataset: str
    part: str
    model: str
    variant: str
    way: int | None
    shot: int
    accuracy: float | None = None
    ci95: float | None = None
    episodes: int | None = None  # or support draws
    note: str = ""
    video_ci95: float | None = None
    gain: float | None = None
    gain_ci95: float | None = None
    seeds: int | None = None
    seed_sd: float | None = None
    draw_sd: float | None = None
    memory_sd: float | None = None
    queries: int | None = None
    vocabulary: int | None = None
    chosen_step: int | None = None
    evictions: float | None = None  # a training step
    train_shot: int | None = None
    batch_episodes: int | None = None
    attention: float | None = None
    versus: str = ""  # the row that `gain` is over
    protocol: str = ""
    groups: str = ""
    backbone: str = ""
    features: str = ""
    train_dataset: str = ""
    outcomes: Outcomes | None = field(default=None, compare=False)  # the one field that is no column

    @property
    def name(self) -> str:
        return self.variant or self.model

    def is_paired_with(self, other: Cell) -> bool:
        return bool(self.outcomes and other.outcomes and self.outcomes.episodes == other.outcomes.episodes)

    def minus(self, other: Cell) -> tuple[float, float | None]:
        assert self.outcomes and other.outcomes
        return self.outcomes.minus(other.outcomes)


def cells_of(planned: PlannedTable) -> list[list[Cell]]:
    lines = {row.row.name: [_cell(planned, row, cell) for cell in row.cells] for row in planned.rows}
    return [
        list(map(_with_gain, line, lines.get(row.row.versus or planned.table.paired_with, line), strict=True))
        for row, line in zip(planned.rows, lines.values(), strict=True)
    ]


def _with_gain(cell: Cell, other: Cell) -> Cell:
    if cell is other or not cell.is_paired_with(other):
        return cell
    gain, ci95 = cell.minus(other)
    return replace(cell, gain=gain, gain_ci95=ci95, versus=other.name)


def _cell(table: PlannedTable, row: PlannedRow, planned: PlannedCell) -> Cell:
    split, protocol, prepared = planned.split, planned.protocol, planned.prepared
    manifest = split.manifest(protocol.part)
    recipe = (prepared.split if prepared else split).manifest(protocol.part).recipe
    training: dict[str, Any] = {name: prepared.result.get(name) for name in OF_TRAINING} if prepared else {}
    is_apart = protocol.is_grouped and split.shares_groups(protocol.part)
    is_ignored = not protocol.is_grouped or (split.group_rule or "").lower() == "none"
    cell = Cell(
        *(table.table.name, manifest.name, protocol.part, row.row.model, row.row.variant),
        *(protocol.way, protocol.shot),
        note=planned.blank,
        protocol=PROTOCOLS[protocol.queries],
        groups="apart" if is_apart else "ignored" if is_ignored else "",
        backbone=manifest.recipe.backbone.name,
        features=recipe.describe() if prepared else "",
        train_dataset=split.manifest("train").name if split.has("train") else "",
        **training,
    )
    if planned.blank:
        return cell
    results = [job.cell(protocol) for job in planned.scores] or [job.result for job in planned.draws]
    cell = replace(cell, way=results[0]["way"])
    if blanks := [result["blank"] for result in results if "blank" in result]:
        return replace(cell, note=blanks[0])
    cell = _from_draws(cell, results) if planned.draws else _from_episodes(cell, results)
    assert cell.outcomes
    diagnostics = [job.result["diagnostics"] for job in planned.scores]
    return replace(
        cell,
        accuracy=cell.outcomes.accuracy,
        ci95=cell.outcomes.ci95,
        episodes=cell.outcomes.shares.shape[1],
        attention=_mean(diagnostics, "attention"),
    )


def _from_episodes(cell: Cell, by_seed: list[dict[str, Any]]) -> Cell:
    outcomes = Outcomes(by_seed[0]["episodes"], np.stack([unpack(result["shares"]) for result in by_seed]))
    if len(by_seed) > 1:
        cell = replace(cell, seeds=len(by_seed), seed_sd=100 * outcomes.shares.mean(1).std(ddof=1))
    return replace(
        cell, outcomes=outcomes, video_ci95=_mean(by_seed, "video_ci95"), queries=by_seed[0].get("queries")
    )


def _from_draws(cell: Cell, draws: list[dict[str, Any]]) -> Cell:
    runs = np.array([result["accuracies"] for result in draws])  # (draws, memory samples)
    return replace(
        cell,
        outcomes=Outcomes(draws[0]["episodes"], runs.mean(1)[None] / 100, by_draws=True),
        draw_sd=runs.mean(1).std(ddof=1) if len(draws) > 1 else None,
        memory_sd=runs.std(1, ddof=1).mean() if runs.shape[1] > 1 else None,
        queries=sum(result["queries"] for result in draws),
        vocabulary=draws[0].get("vocabulary"),
    )


def _mean(records: list[dict[str, Any]], name: str) -> float | None:
    return float(np.mean([record[name] for record in records])) if records and name in records[0] else None
