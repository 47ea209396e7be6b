"""Which figures a run has, with their data and captions."""

from collections.abc import Iterator
from typing import NamedTuple

from matplotlib.figure import Figure

from pipeline.experiments.draw_job import Draw
from pipeline.experiments.episodic_jobs import Inspect
from pipeline.report import figures
from pipeline.report.html import pictures
from pipeline.tables.planning import Plan


class Drawing(NamedTuple):
    name: str
    title: str
    caption: str
    figure: Figure
    dataset: str


def drawings(plan: Plan) -> Iterator[Drawing]:
    yield from _by_class(plan)
    if plan.inspection and "episode" in plan.inspection.result:
        yield from _inside_cmn(plan.inspection)
    if showcases := [job for job in plan.jobs if isinstance(job, Draw) and "matches" in job.result]:
        yield _matches(showcases[0])
    if histories := {name: job.result for name, job in plan.prepared().items() if "curve" in job.result}:
        caption = "Accuracy on the validation classes. The marked step is the one that the tables report."
        names = ", ".join(dict.fromkeys(split.manifest("val").name for split in plan.splits))
        yield Drawing("training", "Training curves", caption, figures.training_curves(histories), names)


def _by_class(plan: Plan) -> Iterator[Drawing]:
    """In the first test cell that has a figure."""
    found = [
        (row.row.model, row.spec.method.title, cell, record)
        for planned in plan.tables
        for row in planned.rows
        for cell in row.cells
        if cell.protocol.part == "test" and cell.scores
        if "by_class" in (record := cell.scores[0].cell(cell.protocol))
    ]
    if not found:
        return
    *_, first, usual = found[0]
    alike = {
        model: (title, record["by_class"])
        for model, title, cell, record in found
        if cell.split is first.split and record["episodes"] == usual["episodes"]
    }
    preferred = dict.fromkeys(model for model in ("cmn", "nearest-pretrain", *alike) if model in alike)
    by_model = dict(alike[model] for model in list(preferred)[:2])
    classes = sorted(set.intersection(*map(set, by_model.values())))
    figure = figures.accuracy_by_class(by_model, classes, f"{usual['way']}-way {first.protocol.shot}-shot")
    caption = "Over the episodes whose query is of that class (Zhu and Yang 2018, Figure 5)."
    yield Drawing("classes", "Accuracy by class", caption, figure, first.split.manifest("test").name)


def _inside_cmn(inspection: Inspect) -> Iterator[Drawing]:
    episode, dataset = inspection.result["episode"], inspection.split.test
    tiles = pictures(dataset.cache, episode["videos"])
    yield Drawing(
        "memory",
        "One episode's memory",
        "A support is blended into its nearest slot if that slot has its label, and otherwise inserted in a "
        "new one. This is the first test episode, not a chosen one (Zhu and Yang 2018, Figure 6).",
        figures.memory_steps(episode, tiles),
        dataset.manifest.name,
    )
    favourites = []
    for frames in inspection.result["favourites"]:
        strips = pictures(dataset.cache, [video for video, _ in frames])
        favourites.append(
            [strip[min(n, len(strip) - 1)] for strip, (_, n) in zip(strips, frames, strict=True) if strip]
        )
    yield Drawing(
        "saliency",
        "What each descriptor attends to",
        "The first videos of that episode, with each frame's weights over the descriptors (Eq. 2), which sum "
        "to one: an even colour means that the descriptors have not specialised."
        + " Below them are the frames of the test videos that each descriptor weighs most."
        * any(favourites),
        figures.saliency(episode["labels"], episode["attention"], tiles, favourites),
        dataset.manifest.name,
    )


def _matches(draw: Draw) -> Drawing:
    queries, novel, outside = draw.result["matches"], draw.split.test, draw.split.memory.dataset
    shown = pictures(novel.cache, [query["query"] for query in queries])
    matched = [pictures(outside.cache, [match["id"] for match in query["matches"]]) for query in queries]
    return Drawing(
        "matches",
        "What queries read from the external memory",
        "The three largest weights over one sample of the memory (Xu, Zhu and Yang 2017, Figure 4).",
        figures.external_matches(queries, shown, matched),
        novel.manifest.name,
    )
