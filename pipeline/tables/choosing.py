"""Which tables a run has, and their rows and columns."""

from dataclasses import replace

from features.errors import UserError
from models.registry import Registration
from pipeline.data.published_lists import SPLITS
from pipeline.evaluation.specs import Catalogue, model_name
from pipeline.experiments.settings import Evaluation, Sampling
from pipeline.experiments.split import Split
from pipeline.runtime.settings import unknown
from pipeline.tables.definitions import ALL, TABLES, Row, Table

PUBLISHED = "-published"  # ends the name of a table under a published protocol


def chosen_tables(evaluation: Evaluation, catalogue: Catalogue, has_videos: bool) -> list[Table]:
    names = [table.name for table in TABLES]
    for name in evaluation.tables or ():
        if name not in names:
            raise unknown("table", name, names)
    models = list(dict.fromkeys(map(model_name, evaluation.models or ())))
    possible = [
        replace(table, rows=_chosen_rows(table, models, catalogue))
        for table in TABLES
        if (has_videos or table.on_images) and not (evaluation.part == "val" and table.by_draws)
    ]
    if evaluation.tables:
        tables = [table for table in possible if table.name in evaluation.tables and table.rows]
    else:
        tables = [table for table in possible if any(not row.is_reference for row in table.rows)]
        if evaluation.backbones and has_videos:
            tables = _fewest_for(models, tables)
        else:
            tables = [table for table in tables if not table.compares_backbones]
    if not tables:
        raise UserError(
            "No table has a row for these --models and --tables (--images and --part val rule some out)."
        )
    parts = {"part": "val"} if evaluation.part == "val" else {}
    return [replace(with_protocols(table, evaluation), **parts) for table in tables]  # type: ignore[arg-type]


def with_protocols(table: Table, sampling: Sampling) -> Table:
    ways = tuple(ALL if isinstance(way, str) else way for way in sampling.ways or ())
    return replace(table, ways=ways or table.ways, shots=sampling.shots or table.shots)


def variants(table: Table, split: Split) -> list[Table]:
    """On a published split whose clips share sources, others report episodes that ignore that."""
    is_published = split.manifest("test").split in SPLITS and (table.part, table.by_draws) == ("test", False)
    if not (is_published and split.shares_groups("test")):
        return [table]
    title = f"{table.title}, under the published protocol"
    return [table, replace(table, name=table.name + PUBLISHED, title=title, is_grouped=False)]


def _chosen_rows(table: Table, models: list[str], catalogue: Catalogue) -> tuple[Row, ...]:
    if not models:
        return table.rows
    rows = [row for row in table.rows if row.model in (*models, table.paired_with)]
    placed = {row.model for other in ([table] if table.compares_backbones else TABLES) for row in other.rows}
    joining = [
        name for name in models if name not in placed and _kind(catalogue.methods[name]) == table.open_to
    ]
    return (*rows, *map(Row, joining))


def _kind(method: Registration) -> str:
    if method.transductive and method.kind != "episodic":
        raise UserError(
            f"{method.name} is transductive, and that table is of episodes. Subclass EpisodicMethod."
        )
    return "transductive" if method.transductive else method.kind


def _fewest_for(models: list[str], tables: list[Table]) -> list[Table]:
    """The table of backbones, and the first other one for each model that is of another kind."""
    chosen = [table for table in tables if table.compares_backbones]
    for table in tables:
        shown = {row.model for other in chosen for row in other.rows}
        if any(row.model in models and row.model not in shown for row in table.rows):
            chosen.append(table)
    return chosen
