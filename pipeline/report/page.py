"""report.html, and its figures as PDF."""

import platform
from collections.abc import Iterator
from importlib.metadata import distributions
from typing import TYPE_CHECKING, Any, NamedTuple

from matplotlib.figure import Figure

from features.backbones.files import BackboneFiles
from pipeline.caching.coverage import coverage
from pipeline.caching.dataset import Dataset
from pipeline.experiments.draw_job import Draw
from pipeline.experiments.episodic_jobs import Inspect, Train
from pipeline.report import figures
from pipeline.report.html import data_url, pictures, render
from pipeline.tables.planning import PlannedTable
from pipeline.tables.sheets import Sheet

if TYPE_CHECKING:
    from pipeline.report.publish import Publish

LIBRARIES = (
    "fewshot-video",
    "torch",
    "torchvision",
    "onnxruntime",
    "decord",
    "av",
    "timm",
    "h5py",
    "numpy",
    "luigi",
)


class Drawing(NamedTuple):
    name: str
    title: str
    caption: str
    figure: Figure
    dataset: str


def report_files(run: "Publish", sheets: list[Sheet]) -> dict[str, str | bytes]:
    files: dict[str, str | bytes] = {}
    shown = []
    with figures.style():
        for drawing in _drawings(run):
            source = f"Data: {drawing.dataset}"
            files[f"figure-{drawing.name}.pdf"] = figures.save(drawing.figure, "pdf", source)
            drawing.figure.set_layout_engine("none")  # laid out once, for both formats
            shown.append((drawing, data_url(figures.save(drawing.figure, "svg", source), "image/svg+xml")))
    installed = {package.name.lower(): package.version for package in distributions()}
    versions = {"Python": platform.python_version()} | {
        name: installed[name] for name in LIBRARIES if name in installed
    }
    files["report.html"] = render(
        "report.html",
        sheets=sheets,
        drawings=shown,
        datasets=[_about(dataset) for dataset in run.stage1.datasets],
        evaluation={name: value for name, value in vars(run.evaluation).items() if value is not None},
        models=_model_settings(run.tables),
        versions=versions,
    )
    return files


def _drawings(run: "Publish") -> Iterator[Drawing]:
    yield from _by_class(run.tables)
    if run.inspection and run.inspection.result:
        yield from _inside_cmn(run.inspection)
    for draw in run.every_job():
        if isinstance(draw, Draw) and "matches" in draw.result:
            yield _matches(draw)
    if histories := {
        name: job.result for name, job in _prepared(run.tables).items() if "curve" in job.result
    }:
        caption = "Accuracy on the validation classes. The marked step is the one that the tables report."
        names = ", ".join(dict.fromkeys(planned.arena.corpus.dataset.manifest.name for planned in run.tables))
        yield Drawing("training", "Training curves", caption, figures.training_curves(histories), names)


def _by_class(tables: list[PlannedTable]) -> Iterator[Drawing]:
    rows = [row for planned in tables if planned.table.part == "test" for row in planned.rows if row.scores]
    found = {row.row.model: row.scores[0].result["1"].get("by_class") for row in rows}
    preferred = dict.fromkeys(model for model in ("cmn", "nearest-pretrain", *found) if found.get(model))
    if by_model := {model: found[model] for model in list(preferred)[:2]}:
        shared = set.intersection(*map(set, by_model.values()))
        figure = figures.accuracy_by_class(
            {m: {c: v[c] for c in sorted(shared)} for m, v in by_model.items()}
        )
        caption = "Over the episodes whose query is of that class (Zhu and Yang 2018, Figure 5)."
        yield Drawing(
            "classes", "Accuracy by class", caption, figure, rows[0].scores[0].corpus.dataset.manifest.name
        )


def _inside_cmn(inspection: Inspect) -> Iterator[Drawing]:
    episode, dataset = inspection.result, inspection.corpus.dataset
    tiles = pictures(dataset.cache, episode["videos"])
    yield Drawing(
        "memory",
        "One episode's memory",
        "A support is blended into its nearest slot if that slot has its label, and "
        "otherwise inserted in a new "
        "one. This is the first test episode, not a chosen one (Zhu and Yang 2018, Figure 6).",
        figures.memory_steps(episode, tiles, Inspect.WAY),
        dataset.manifest.name,
    )
    yield Drawing(
        "saliency",
        "What each descriptor attends to",
        "Each frame's weights over the descriptors (Eq. 2) sum to one. Mind the colour scale: "
        "weights that are all "
        "nearly equal mean that the descriptors have not specialised.",
        figures.saliency(episode["labels"], episode["attention"], tiles),
        dataset.manifest.name,
    )


def _matches(draw: Draw) -> Drawing:
    queries, novel, outside = draw.result["matches"], draw.corpus.dataset, draw.arena.pool.corpus.dataset
    shown = pictures(novel.cache, [query["query"] for query in queries])
    matched = [pictures(outside.cache, [match["id"] for match in query["matches"]]) for query in queries]
    return Drawing(
        "matches",
        "What queries read from the external memory",
        "The three largest attention weights over one sample of the memory (Xu, Zhu and Yang 2017, "
        "Figure 4).",
        figures.external_matches(queries, shown, matched),
        novel.manifest.name,
    )


def _prepared(tables: list[PlannedTable]) -> dict[str, Any]:
    """Each distinct training or tuning job, under the name of the first row that uses it."""
    jobs: dict[str, tuple[str, Any]] = {}
    for planned in tables:
        for row in planned.rows:
            if row.prepared:
                where = " (images)" if planned.arena.corpus.dataset.manifest.recipe.media == "image" else ""
                name = f"{row.prepared.spec.name} {row.row.variant if row.scores else ''}".strip() + where
                jobs.setdefault(f"{row.prepared.key} {row.prepared.spec.name}", (name, row.prepared))
    return dict(jobs.values())


def _model_settings(tables: list[PlannedTable]) -> list[tuple[str, str, dict[str, Any]]]:
    return [
        (
            name,
            f"trained/{job.stored.name}" if isinstance(job, Train) else "",
            vars(job.spec.settings) | job.result["chosen"],
        )
        for name, job in _prepared(tables).items()
    ]


def _about(dataset: Dataset) -> dict[str, Any]:
    manifest = dataset.manifest
    backbone = BackboneFiles(manifest.recipe.backbone, dataset.space.root)
    settings = {
        "features": manifest.recipe.describe(),
        "decoder": manifest.recipe.decoder,
        "split": manifest.split,
    }
    settings["extra training crops"] = manifest.origin.get("views", "")
    if backbone.description.exists():
        settings |= {name: backbone.describe()[name] for name in ("weights", "checksum")}
    return {
        "name": manifest.name,
        "cached": len(dataset.cache),
        "listed": len(manifest.entries),
        "classes": coverage(dataset.cache),
        "settings": {name: value for name, value in settings.items() if value != ""},
    }
