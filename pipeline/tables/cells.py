"""Stored scores to figures: one Cell for each line of results.csv."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pipeline.evaluation import statistics
from pipeline.experiments.draw_job import Draw
from pipeline.tables.planning import PlannedRow, PlannedTable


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


def cells_of(planned: PlannedTable, row: PlannedRow) -> list[Cell]:
    table, dataset = planned.table, planned.arena.corpus.dataset.manifest.name
    history = row.prepared.result if row.prepared else {}
    training: dict[str, Any] = {
        name: history.get(name) for name in ("chosen_step", "evictions", "train_shot", "batch_episodes")
    }
    reference = next((other for other in planned.rows if other.row.model == table.paired_with), None)
    cells = []
    for shot in table.shots:
        cell = Cell(
            table.name, dataset, table.part, row.row.model, row.row.variant, row.row.way, shot, **training
        )
        if row.blank:
            cells.append(replace(cell, note=row.blank))
        else:
            cells.append(
                _from_draws(cell, row.draws[shot]) if row.draws else _from_episodes(cell, row, reference)
            )
    return cells


def _correct(row: PlannedRow, shot: int) -> np.ndarray:  # (seeds, episodes)
    return np.stack([statistics.unpack(job.result[str(shot)]["correct"], job.episodes) for job in row.scores])


def _from_episodes(cell: Cell, row: PlannedRow, reference: PlannedRow | None) -> Cell:
    results = [job.result[str(cell.shot)] for job in row.scores]
    if "blank" in results[0]:
        return replace(cell, note=results[0]["blank"])
    by_seed = _correct(row, cell.shot)
    correct = by_seed.mean(0)
    cell = replace(
        cell, accuracy=100 * correct.mean(), ci95=statistics.interval(correct), episodes=len(correct)
    )
    cell = replace(cell, video_ci95=float(np.mean([result["video_ci95"] for result in results])))
    if len(by_seed) > 1:
        cell = replace(cell, seeds=len(by_seed), seed_sd=100 * by_seed.mean(1).std(ddof=1))
    if reference and reference is not row:
        gains = correct - _correct(reference, cell.shot)[0, : len(correct)]
        cell = replace(cell, gain=100 * gains.mean(), gain_ci95=statistics.interval(gains))
    return cell


def _from_draws(cell: Cell, draws: list[Draw]) -> Cell:
    results = [draw.result for draw in draws]
    cell = replace(cell, way=results[0]["way"])
    if "blank" in results[0]:
        return replace(cell, note=results[0]["blank"])
    runs = np.array([result["accuracies"] for result in results])  # (draws, memory samples)
    return replace(
        cell,
        accuracy=runs.mean(),
        ci95=statistics.small_sample_interval(runs.mean(1).tolist()),
        episodes=len(draws),
        draw_sd=runs.mean(1).std(ddof=1) if len(draws) > 1 else None,
        memory_sd=runs.std(1, ddof=1).mean() if runs.shape[1] > 1 else None,
        queries=sum(result["queries"] for result in results),
        vocabulary=results[0].get("vocabulary"),
    )
