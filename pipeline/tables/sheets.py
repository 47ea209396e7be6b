"""A table as people read it: a grid of text and the notes that go under it, ready for any format."""

from dataclasses import dataclass

from features.storage import read_record
from pipeline.caching.coverage import coverage, describe_coverage
from pipeline.caching.selection import DEMO_NAME
from pipeline.experiments.finetuning import link_path
from pipeline.tables.cells import Cell, cells_of
from pipeline.tables.definitions import TABLES
from pipeline.tables.planning import PlannedTable
from pipeline.tables.published import PUBLISHED, how_published_differs

PART_NAMES = {"val": "validation", "test": "test"}
# Columns that appear when any row has a value for them.
EXTRAS = {"chosen_step": "chosen step", "evictions": "evictions a step", "vocabulary": "labels"}


@dataclass(frozen=True)
class Sheet:
    name: str
    title: str
    subtitle: str
    header: list[str]
    grid: list[list[str]]
    notes: list[str]
    cells: list[list[Cell]]
    published: list[tuple[float, ...]]  # beside each row, or empty
    published_note: str


def make_sheet(planned: PlannedTable) -> Sheet:
    table, dataset = planned.table, planned.arena.corpus.dataset
    manifest = dataset.manifest
    cells = [cells_of(planned, row) for row in planned.rows]
    flat = [cell for row in cells for cell in row]
    extras = [name for name in EXTRAS if any(getattr(cell, name) is not None for cell in flat)]
    extras = [name for name in extras if name != "vocabulary" or table.name == "abstraction-labels"]
    ways = [{way for row in cells if (way := row[column].way)} for column in range(len(table.shots))]
    header = [
        f"{min(way)}-way {shot}-shot" if len(way) == 1 else f"{shot}-shot"
        for way, shot in zip(ways, table.shots, strict=True)
    ]
    grid = [
        [
            row[0].variant or row[0].model,
            *map(_text, row),
            *(_number(getattr(row[0], name)) for name in extras),
        ]
        for row in cells
    ]
    name = f"{manifest.name} (synthetic clips, light preset)" if manifest.name == DEMO_NAME else manifest.name
    split = f", split: {manifest.split}" if manifest.split else ""
    classes = coverage(dataset.cache)
    notes = [*_method_notes(planned, flat), *_row_notes(planned, cells), *_external_notes(planned)]
    notes.append(f"Coverage, {describe_coverage(classes, table.part)}")
    is_papers_part = any((usual.name, usual.part) == (table.name, table.part) for usual in TABLES)
    published = [PUBLISHED.get(table.name, {}).get(row[0], ()) if is_papers_part else () for row in grid]
    cached = f"{len(dataset.cache):,} of {len(manifest.entries):,} files cached"
    differences = how_published_differs(table.name, manifest.split, manifest.recipe.describe(), cached)
    return Sheet(
        name=table.name,
        title=table.title,
        subtitle=f"{name}, {PART_NAMES[table.part]} classes{split}; {manifest.recipe.describe()}",
        header=["model", *header, *(EXTRAS[name] for name in extras)],
        grid=grid,
        notes=notes,
        cells=cells,
        published=published,
        published_note=differences if any(published) else "",
    )


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:,g}"


def _text(cell: Cell) -> str:
    if cell.accuracy is None:
        return "–"
    text = f"{cell.accuracy:.1f}" + (f" ± {cell.ci95:.1f}" if cell.ci95 is not None else "")
    asides = [] if cell.gain is None else [f"{cell.gain:+.1f} ± {cell.gain_ci95:.1f}"]
    spreads = {"sd": cell.draw_sd, "seed sd": cell.seed_sd, "memory sd": cell.memory_sd}
    asides += [f"{name} {value:.1f}" for name, value in spreads.items() if value is not None]
    return f"{text} ({', '.join(asides)})" if asides else text


def _method_notes(planned: PlannedTable, cells: list[Cell]) -> list[str]:
    table, count = planned.table, max(cell.episodes or 0 for cell in cells)
    if not count:
        return []
    if table.by_draws:
        notes = [
            f"Accuracy in percent, over {count} support draws (--draws) with the rest of "
            "their classes as queries. "
            "± is the 95% interval and sd the deviation between draws; every row has the same draws."
        ]
        if any(cell.memory_sd is not None for cell in cells):
            notes.append("memory sd is the deviation between samples of the external memory at prediction.")
        return notes
    notes = [f"Accuracy in percent ± its 95% interval, over {count:,} episodes that all rows share."]
    if table.paired_with:
        notes.append(f"In brackets: the paired difference from {table.paired_with}, with its 95% interval.")
    if videos := [cell.video_ci95 for cell in cells if cell.video_ci95 is not None]:
        notes.append(
            "The intervals cover the draw of episodes only. Other videos of the same classes would add about "
            f"± {sorted(videos)[len(videos) // 2]:.1f} (video_ci95 in results.csv), which "
            "more episodes do not reduce."
        )
    if seeds := max(cell.seeds or 0 for cell in cells):
        notes.append(f"Trained rows are means over {seeds} seeds; steps and evictions are the first seed's.")
    return notes


def _row_notes(planned: PlannedTable, cells: list[list[Cell]]) -> list[str]:
    count = max(cell.episodes or 0 for row in cells for cell in row)
    remarks: dict[str, dict[str, None]] = {}
    for row, line in zip(planned.rows, cells, strict=True):
        said = [cell.note for cell in line if cell.note]
        first = line[0]
        if first.episodes and first.episodes < count:
            said.append(f"scored on the first {first.episodes:,} episodes")
        if first.train_shot:
            said.append(f"trained at {first.train_shot} shots, {first.batch_episodes} episodes a batch")
        if first.chosen_step == 0:
            said.append(
                "no step of training beat the start on the validation classes, so the start is reported"
            )
        if row.scores and row.scores[0].train.spec.entry.features != "pretrained":
            epochs = read_record(link_path(planned.arena.corpus.dataset))["schedule"]["epochs"]
            said.append(f"backbone fine-tuned for {epochs} epoch{'s' * (epochs > 1)}")
        for remark in said:
            remarks.setdefault(remark, {})[first.variant or first.model] = None
    return [f"{', '.join(names)}: {remark}." for remark, names in remarks.items()]


def _external_notes(planned: PlannedTable) -> list[str]:
    arena = planned.arena
    if not any(arena.pool in job.inputs for row in planned.rows for job in row.jobs):
        return []
    pool = arena.pool.result
    notes = [
        f"External memory: {pool['items']:,} items of {arena.pool.corpus.dataset.manifest.name}, "
        f"with {arena.label_source} labels."
    ]
    if planned.table.name == "abstraction-labels":
        if pool["machine_is_stand_in"]:
            notes.append(
                "Machine labels are stand-ins: the backbone's ImageNet classifier on the cached features."
            )
        if pool["agreement"] is not None:
            notes.append(
                f"A machine label agrees with a given one, by name, for {pool['agreement']:.1f}% "
                "of the items."
            )
    if overlap := arena.overlapping_classes():
        notes.append(
            f"{len(overlap)} novel classes are also named in the external memory: {', '.join(overlap)}."
        )
    return notes
