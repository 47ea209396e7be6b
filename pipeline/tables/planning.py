"""From settings to the jobs behind every cell of every table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

from models.settings import Training
from pipeline.caching.dataset import Stage1
from pipeline.caching.images import wants_images, wants_videos
from pipeline.caching.remembered import DEMO_NAME
from pipeline.evaluation.protocols import Protocol
from pipeline.evaluation.specs import Catalogue, Layer, ModelSpec
from pipeline.experiments import finetuning
from pipeline.experiments.choosing import image_splits, video_splits
from pipeline.experiments.draw_job import Draw
from pipeline.experiments.episodic_jobs import Inspect, Score, Train
from pipeline.experiments.image_split import ImageSplit
from pipeline.experiments.results import ResultJob
from pipeline.experiments.settings import Evaluation
from pipeline.experiments.split import Split
from pipeline.experiments.tune_job import Tune
from pipeline.runtime.settings import Overrides, resolve
from pipeline.runtime.workspace import Workspace
from pipeline.tables.choosing import chosen_tables, variants
from pipeline.tables.definitions import DEMO_EPISODES, DEMO_PRESET, Row, Table


@dataclass(frozen=True)
class PlannedCell:
    split: Split  # of its column; a fine-tuned row's jobs read another
    protocol: Protocol
    scores: list[Score] = field(default_factory=list)  # one for each seed
    draws: list[Draw] = field(default_factory=list)
    blank: str = ""

    @property
    def prepared(self) -> Train | Tune | None:
        return self.scores[0].train if self.scores else self.draws[0].prepared if self.draws else None


@dataclass(frozen=True)
class PlannedRow:
    row: Row
    spec: ModelSpec
    cells: list[PlannedCell]

    @property
    def title(self) -> str:
        return self.row.title or self.row.variant or self.spec.method.title


@dataclass(frozen=True)
class PlannedTable:
    table: Table
    splits: Sequence[Split]  # one for each backbone
    rows: list[PlannedRow]

    @property
    def cells(self) -> list[PlannedCell]:
        return [cell for row in self.rows for cell in row.cells]


class Plan:
    """All that one EvaluateAll shows, and the jobs that it takes."""

    def __init__(self, space: Workspace, given: Mapping[str, Any], model_sections: Layer) -> None:
        self.evaluation = evaluation = resolve(Evaluation, given)
        layers = (model_sections, resolve(Overrides, given).settings or {})
        self._catalogue = Catalogue(evaluation.models or (), layers)
        has_videos = wants_videos(given) or evaluation.demo or bool(evaluation.test_videos)
        tables = chosen_tables(evaluation, self._catalogue, has_videos)

        images = image_splits(space, given, evaluation, evaluation.text_model) if wants_images(given) else []
        videos = video_splits(space, given, evaluation, evaluation.text_model) if has_videos else []
        self.splits, self.kind = [*videos, *images], "videos" if videos else "images"
        if videos and videos[0].manifest("train").name == DEMO_NAME:
            self._catalogue, self.kind = Catalogue(evaluation.models or (), (DEMO_PRESET, *layers)), "demo"
            self.evaluation = resolve(Evaluation, {"episodes": DEMO_EPISODES, **given})
        datasets = {data.key: data for split in self.splits for data in split.datasets}
        self.stage1 = Stage1(space, list(datasets.values()))

        self._jobs: dict[str, Any] = {}
        self._finetuned = {split: _finetuned_splits(split) for split in videos}
        self.tables = []
        for table in tables:
            splits = images if table.on_images and images else videos
            if (
                table.part == "test"
                or splits[0].has(table.part)
                or evaluation.tables
                or evaluation.part == "val"
            ):
                self.tables += [self._table(variant, splits) for variant in variants(table, splits[0])]
        cmn = [train for row, train in self.trainings() if row.name == "cmn" and evaluation.part == "test"]
        self.inspection = self._once(Inspect(cmn[0], evaluation.seed)) if cmn else None

    @cached_property
    def jobs(self) -> list[ResultJob]:
        """Each once, after its inputs."""
        found: dict[str, ResultJob] = {}
        for job in self._jobs.values():
            found |= {other.key: other for other in (*job.inputs, job) if other.key not in found}
        return list(found.values())

    @property
    def cells(self) -> list[PlannedCell]:
        return [cell for planned in self.tables for cell in planned.cells]

    def prepared(self) -> dict[str, Train | Tune]:
        """Each distinct training or tuning job, under the name of the first row that uses it."""
        named: dict[Train | Tune, str] = {}
        for row in (row for planned in self.tables for row in planned.rows):
            for job in filter(None, (cell.prepared for cell in row.cells)):
                where = [job.split.manifest("test").recipe.backbone.name] if self.evaluation.backbones else []
                where += ["images"] if isinstance(job.split, ImageSplit) else []
                name = f"{job.spec.name} {row.row.variant}" if row.row.settings else job.spec.name
                named.setdefault(job, name + f" ({', '.join(where)})" * bool(where))
        return {name: job for job, name in named.items()}

    def trainings(self) -> Iterator[tuple[Row, Train]]:
        """Of each cell of episodes, the first seed's."""
        for row in (row for planned in self.tables for row in planned.rows):
            yield from ((row.row, cell.scores[0].train) for cell in row.cells if cell.scores)

    def _once[Planned: ResultJob](self, job: Planned) -> Planned:
        return self._jobs.setdefault(job.key, job)

    def _table(self, table: Table, splits: Sequence[Split]) -> PlannedTable:
        if not table.ways_are_rows:
            return PlannedTable(table, splits, [self._row(table, row, splits) for row in table.rows])
        rows = [
            self._row(replace(table, ways=(way,)), replace(row, variant=f"{way or 'all'}-way"), splits)
            for row, way in product(table.rows, table.ways)
        ]
        return PlannedTable(table, splits, rows)

    def _row(self, table: Table, row: Row, splits: Sequence[Split]) -> PlannedRow:
        spec, seed, cells = self._catalogue.spec(row.model, **row.settings), self.evaluation.seed, []
        for way, queries, split in product(table.ways, table.queries, splits):
            protocols = tuple(
                Protocol(table.part, way, n, queries, table.is_grouped, seed) for n in table.shots
            )
            if reason := self._why_blank(row, spec, split):
                cells += [PlannedCell(split, protocol, blank=reason) for protocol in protocols]
            elif table.by_draws:
                cells += [PlannedCell(split, p, draws=self._draws(row, spec, split, p)) for p in protocols]
            else:
                scores = self._scores(spec, split, protocols)
                cells += [PlannedCell(split, protocol, scores) for protocol in protocols]
        return PlannedRow(row, spec, cells)

    def _why_blank(self, row: Row, spec: ModelSpec, split: Split) -> str:
        if spec.method.features != "pretrained" and spec.method.features not in self._finetuned[split]:
            if split.test is not split.dataset:
                return "the fine-tuned backbones are not run on --test-videos"
            if not finetuning.can_be_finetuned(split.manifest("train").recipe):
                return "needs a fine-tuned ResNet-50, and these features are of another kind"
            return f"needs a fine-tuned backbone: run `{finetuning.COMMAND}`"
        if row.is_costly and not (isinstance(split, ImageSplit) or self.evaluation.all_rows):
            return "left out for time: pass --all-rows"
        if spec.method.external != "none" and not split.has("train"):
            return "needs training videos, for its external memory"
        return ""

    def _scores(self, spec: ModelSpec, split: Split, protocols: tuple[Protocol, ...]) -> list[Score]:
        evaluation, split = self.evaluation, self._finetuned[split].get(spec.method.features, split)
        repeats = evaluation.repeats if isinstance(spec.settings, Training) else 1
        trainings = [self._once(Train(split, spec, evaluation.seed + repeat)) for repeat in range(repeats)]
        return [self._once(Score(train, protocols, evaluation.episodes)) for train in trainings]

    def _draws(self, row: Row, spec: ModelSpec, split: Split, protocol: Protocol) -> list[Draw]:
        prepared: Train | Tune
        if spec.method.kind == "episodic":
            prepared = self._once(Train(split, spec, protocol.seed))
        else:
            prepared = self._once(
                Tune(split, self._catalogue.spec(spec.method.like or row.model), protocol.seed)
            )
        vocabulary = row.vocabulary
        if vocabulary.source == "given" == split.memory.default_labels:  # so it shares the other tables' fits
            vocabulary = replace(vocabulary, source="")
        return [
            self._once(Draw(spec, prepared, protocol, vocabulary, n)) for n in range(self.evaluation.draws)
        ]


def _finetuned_splits(split: Split) -> dict[str, Split]:
    if split.test is not split.dataset:
        return {}
    seen = finetuning.finetuned_datasets(split.dataset)
    return {stream: Split(data, groups=split.group_rule, alongside=[split]) for stream, data in seen.items()}
