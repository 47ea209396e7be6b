"""What a reader must know beside a table. A note that holds for several tables has the same words in each."""

from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from features.catalogue import trained_on
from pipeline.caching.coverage import coverage, describe_coverage
from pipeline.experiments.finetuning import latest_finetuning
from pipeline.experiments.image_split import ImageSplit
from pipeline.experiments.split import Split
from pipeline.runtime.messages import counted
from pipeline.tables.cells import Cell
from pipeline.tables.planning import PlannedRow, PlannedTable

ATTENTION = (
    "attention is how far CMN's weights are from uniform: 0 when every frame is shared equally among the "
    "descriptors, 1 when each goes to one."
)


class Note(NamedTuple):
    text: str
    is_for_paper: bool = True  # otherwise it explains something that LaTeX leaves out
    is_diagnostic: bool = False  # Markdown leaves it out too
    is_about_published: bool = False  # only the report shows those figures
    titled: str = ""  # for LaTeX: the text, with rows under their display names


def notes_of(planned: PlannedTable, grid: list[list[Cell]]) -> list[Note]:
    cells, split, part = [cell for line in grid for cell in line], planned.splits[0], planned.table.part
    notes = [*_on_figures(planned, cells), *_on_rows(planned, grid), *_on_training(cells)]
    notes += map(Note, [*_on_groups(planned, cells), *_on_features(planned), *_on_memory(planned)])
    if split.test is not split.dataset and part == "test" and not isinstance(split, ImageSplit):
        notes += map(Note, _on_test_classes(split))
    if not split.has("val"):
        notes.append(Note("There are no validation classes, so every setting has its default."))
    for one in planned.splits:
        of = f" under {one.manifest(part).recipe.backbone.name}" if len(planned.splits) > 1 else ""
        notes.append(Note(f"Coverage{of}, {describe_coverage(coverage(one.source(part).cache), part)}"))
    return list(dict.fromkeys(notes))


def published_note(planned: PlannedTable) -> Note:
    published, here = planned.table.published, planned.splits[0].manifest(planned.table.part).split
    assert published
    same = "on the same split" if published.split and here == published.split else "not on the same split"
    return Note(f"The published figures are {same}. They are for {published.setting}.", False, True, True)


def _on_figures(planned: PlannedTable, cells: list[Cell]) -> Iterator[Note]:
    table, count = planned.table, max(cell.episodes or 0 for cell in cells)
    if not count:
        return
    if table.by_draws:
        yield Note(
            f"Accuracy in percent ± its 95% interval, over {counted(count, 'support draw')} that all rows "
            "share, with the rest of their classes as queries."
        )
        if count > 1:
            yield Note("sd is the deviation between draws; --draws sets their number.", False)
    else:
        yield Note(f"Accuracy in percent ± its 95% interval, over {count:,} episodes that all rows share.")
    if any(cell.memory_sd is not None for cell in cells):
        yield Note("memory sd is the deviation between samples of the external memory at prediction.", False)
    if "unbalanced" in table.queries:
        sizes = {
            f"{c.queries // c.episodes} at {c.way}-way {c.shot}-shot": 0
            for c in cells
            if c.queries and c.episodes
        }
        yield Note(
            f"Queries an episode: {', '.join(sizes)}. Balanced, every class has as many; unbalanced, the "
            "classes' shares are drawn from a Dirichlet distribution of concentration 2."
        )
    if table.paired_with:
        yield Note(
            f"In brackets: the paired difference from {table.paired_with}, with its 95% interval.", False
        )
    if any(cell.versus and cell.versus != table.paired_with for cell in cells):
        yield Note("Below the rows: a paired difference between two of them, with its 95% interval.")
    if videos := [cell.video_ci95 for cell in cells if cell.video_ci95 is not None]:
        yield Note("An accuracy's interval covers the draw of episodes only.")
        yield Note(
            f"Other videos of the same classes would add about ± {median(videos):.1f} (video_ci95).", False
        )
    if seeds := max(cell.seeds or 0 for cell in cells):
        yield Note(
            f"Trained rows are means over {seeds} seeds, which a paired difference's interval covers too."
        )


def _on_training(cells: list[Cell]) -> Iterator[Note]:
    if any(cell.chosen_step == 0 for cell in cells):
        text = "Chosen step 0: no training beat the start on the validation classes, so the start is shown."
        yield Note(text, False, True)
    if any(cell.seeds for cell in cells):
        yield Note("Steps and evictions are the first seed's.", False, True)
    if any(cell.attention is not None for cell in cells):
        yield Note(ATTENTION, False, True)


def _on_rows(planned: PlannedTable, grid: list[list[Cell]]) -> Iterator[Note]:
    count = max(cell.episodes or 0 for line in grid for cell in line)
    remarks: dict[tuple[str, bool], dict[str, str]] = {}
    for row, line in zip(planned.rows, grid, strict=True):
        said, own = [], max(cell.episodes or 0 for cell in line)
        if own:
            said += [f"scored on the first {own:,} episodes"] * (own < count)
            said += filter(None, [getattr(row.spec.settings, "remark", "")])
            said += [*_on_names(row, len(planned.splits) > 1), *_on_finetuning(row, planned.table.part)]
        blanks = [(cell.note, False) for cell in line if cell.note]
        for key in [*blanks, *((remark, True) for remark in said)]:
            remarks.setdefault(key, {})[row.row.name] = row.title
    for (remark, is_for_paper), rows in remarks.items():
        names, titles = (
            "All rows"
            if len(rows) == len(grid) > 1
            else ("; " if "," in "".join(words) else ", ").join(words)
            for words in (rows.keys(), rows.values())
        )
        yield Note(f"{names}: {remark}.", is_for_paper, titled=f"{titles}: {remark}.")


def _on_finetuning(row: PlannedRow, part: str) -> Iterator[str]:
    if row.spec.method.features != "pretrained":
        cell = next(cell for cell in row.cells if cell.scores)
        epochs = latest_finetuning(cell.split.dataset)["schedule"]["epochs"]
        yield f"backbone fine-tuned for {counted(epochs, 'epoch')}"
        if cell.scores[0].split.entries(part) != cell.split.entries(part):
            yield "scored on other episodes, since some videos could not be read for it"


def _on_names(row: PlannedRow, has_backbones: bool) -> Iterator[str]:
    for cell in (cell for cell in row.cells if cell.scores):
        if (has_names := cell.scores[0].result.get("has_names")) is not None:
            where = f"on {cell.split.manifest('test').recipe.backbone.name}, " * has_backbones
            yield where + (
                "also sees the classes' names" if has_names else "no class names, for want of a text tower"
            )


def _on_groups(planned: PlannedTable, cells: list[Cell]) -> Iterator[str]:
    if not planned.table.is_grouped:
        yield "Published protocol, as others report it: a query may share its source video with a support."
    elif cells[0].groups == "ignored":
        yield "Groups are ignored (--groups none): a query may come from the same source as a support."
    elif cells[0].groups:
        yield "No query shares a group (its source video, person or animal) with a support."
    split, part = planned.splits[0], planned.table.part
    sampler = split.sampler(part, planned.table.is_grouped)
    names = list(dict.fromkeys(entry.label for entry in split.entries(part)))
    shot = max(planned.table.shots)
    small = [name for name, room in zip(names, sampler.room, strict=True) if room <= shot]
    if small and any(cell.shot == shot and cell.episodes for cell in cells):
        where = " outside their largest group" if sampler.is_grouped else ""
        yield f"With too few clips{where} for {shot}-shot episodes, and left out of them: {_listed(small)}."


def _on_features(planned: PlannedTable) -> Iterator[str]:
    part = planned.table.part
    for split in planned.splits:
        manifest = split.manifest(part)
        for backbone in (stream.backbone for stream in manifest.recipe.streams()):
            for source in () if backbone.weights else trained_on(backbone.name):
                here = f"{manifest.name} {manifest.split}".lower().replace("ssv2", "something")
                is_same = source.lower().partition("-")[0].rstrip("0123456789") in here
                classes = "these classes are" if is_same else "any class found there is"
                yield f"{backbone.name} was trained on the labels of {source}, so {classes} not new to it."
    if len(planned.splits) > 1:
        listed = {
            entry.id
            for split in planned.splits
            for entry in split.manifest(part).entries
            if entry.part == part
        }
        readers = [[video in split.source(part).cache for split in planned.splits] for video in listed]
        if lost := sum(any(found) and not all(found) for found in readers):
            yield f"Left out under every backbone, since one could not read it: {counted(lost, 'video')}."


def _on_test_classes(split: Split) -> Iterator[str]:
    for part, role in (("train", "training"), ("val", "validation")):
        if both := split.novel_classes_among([entry.label for entry in split.entries(part)]):
            yield f"Also {role} classes of {split.manifest(part).name}, and so not novel: {', '.join(both)}."


def _on_memory(planned: PlannedTable) -> Iterator[str]:
    if not (split := next((c.split for c in planned.cells if c.draws and c.draws[0].uses_memory), None)):
        return
    memory, record = split.memory, split.memory.result
    source = f"{record['items']:,} items of {memory.dataset.manifest.name}"
    yield f"External memory: {source}, with {memory.default_labels} labels."
    if planned.table.compares_labels and record["machine_is_stand_in"]:
        yield "Machine labels are stand-ins: the backbone's ImageNet classifier on the cached features."
    if planned.table.compares_labels and record["agreement"] is not None:
        yield f"A machine label agrees by name with a given one for {record['agreement']:.1f}% of the items."
    if both := split.novel_classes_among(record["vocabulary"][memory.default_labels]):
        yield f"Novel classes that are also named in the external memory: {', '.join(both)}."


def _listed(names: list[str], limit: int = 12) -> str:
    return ", ".join(names[:limit]) + f" and {len(names) - limit} more" * (len(names) > limit)
