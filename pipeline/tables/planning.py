"""From settings to the jobs behind every cell of every table."""

from dataclasses import dataclass, field, replace

from features.errors import UserError
from models.settings import Training
from pipeline.evaluation.specs import Catalogue, model_name
from pipeline.experiments.arenas import Arena
from pipeline.experiments.corpus import Corpus
from pipeline.experiments.draw_job import Draw, Problem
from pipeline.experiments.episodic_jobs import Score, Train
from pipeline.experiments.finetuning import COMMAND
from pipeline.experiments.results import ResultJob
from pipeline.experiments.settings import Evaluation
from pipeline.experiments.tune_job import Tune
from pipeline.runtime.settings import unknown
from pipeline.tables.definitions import TABLES, Row, Table


@dataclass(frozen=True)
class PlannedRow:
    row: Row
    scores: list[Score] = field(default_factory=list)  # one for each seed
    draws: dict[int, list[Draw]] = field(default_factory=dict)  # by shot
    blank: str = ""

    @property
    def jobs(self) -> list[ResultJob]:
        return [*self.scores, *(draw for draws in self.draws.values() for draw in draws)]

    @property
    def prepared(self) -> Train | Tune | None:
        if self.scores:
            return self.scores[0].train
        return next((draws[0].prepared for draws in self.draws.values()), None)


@dataclass(frozen=True)
class PlannedTable:
    table: Table
    arena: Arena
    rows: list[PlannedRow]


def chosen_tables(evaluation: Evaluation, catalogue: Catalogue, has_videos: bool) -> list[Table]:
    names = [table.name for table in TABLES]
    for name in evaluation.tables or ():
        if name not in names:
            raise unknown("table", name, names)
    models = list(dict.fromkeys(map(model_name, evaluation.models or ())))
    built_in = {row.model for table in TABLES for row in table.rows}
    tables = []
    for table in TABLES:
        if table.name not in (evaluation.tables or names) or not (has_videos or table.on_images):
            continue
        if evaluation.part == "val" and table.by_draws:
            continue
        rows = [
            row for row in table.rows if not models or row.model in models or row.model == table.paired_with
        ]
        rows += [
            Row(model, way=table.rows[-1].way)
            for model in models
            if model not in built_in and catalogue.entries[model].kind == table.open_to
        ]
        if any(evaluation.tables or not row.is_reference for row in rows):
            tables.append(
                replace(table, rows=tuple(rows), part="val" if evaluation.part == "val" else table.part)
            )
    if not tables:
        raise UserError(
            "No table has a row for these --models and --tables (--images and --part val rule some out)."
        )
    return tables


@dataclass(frozen=True)
class Planner:
    evaluation: Evaluation
    catalogue: Catalogue
    videos: Arena | None
    images: Arena | None
    finetuned: dict[str, Corpus]

    def plan(self, table: Table) -> PlannedTable:
        arena = self.images if table.on_images and self.images else self.videos
        assert arena
        plan_row = self._by_draws if table.by_draws else self._by_episodes
        return PlannedTable(table, arena, [plan_row(table, row, arena) for row in table.rows])

    def _by_episodes(self, table: Table, row: Row, arena: Arena) -> PlannedRow:
        evaluation, spec = self.evaluation, self.catalogue.spec(row.model, **row.settings)
        corpus = (
            arena.corpus if spec.entry.features == "pretrained" else self.finetuned.get(spec.entry.features)
        )
        if corpus is None:
            return PlannedRow(row, blank=f"needs a fine-tuned backbone: run `{COMMAND}`")
        repeats = evaluation.repeats if isinstance(spec.settings, Training) else 1
        trainings = [Train(corpus, spec, evaluation.seed + repeat) for repeat in range(repeats)]
        assert row.way
        return PlannedRow(
            row, [Score(job, table.part, row.way, evaluation.episodes, evaluation.seed) for job in trainings]
        )

    def _by_draws(self, table: Table, row: Row, arena: Arena) -> PlannedRow:
        evaluation, spec = self.evaluation, self.catalogue.spec(row.model)
        if row.is_costly and arena is self.videos and not evaluation.all_rows:
            return PlannedRow(row, blank="left out for time: pass --all-rows")
        if spec.entry.kind == "episodic":
            prepared: Train | Tune = Train(arena.corpus, spec, evaluation.seed)
        else:
            prepared = Tune(arena, self.catalogue.spec(spec.entry.like or row.model), evaluation.seed)
        # Where there are given labels they are the default, so that row shares the main table's fits.
        labels = "" if row.labels == "given" and arena.pool.has_given_labels else row.labels
        draws = {
            shot: [
                Draw(
                    arena,
                    spec,
                    prepared,
                    Problem(shot, row.way, labels, row.small_vocabulary),
                    number,
                    evaluation.seed,
                )
                for number in range(evaluation.draws)
            ]
            for shot in table.shots
        }
        return PlannedRow(row, draws=draws)
