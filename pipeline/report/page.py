"""report.html, and its figures as PDF."""

from collections import defaultdict
from typing import Any

from features.backbones.files import BackboneFiles
from pipeline.caching.coverage import coverage
from pipeline.caching.dataset import Dataset
from pipeline.experiments.episodic_jobs import Train
from pipeline.report import figures
from pipeline.report.drawings import drawings
from pipeline.report.findings import findings
from pipeline.report.html import data_url, render
from pipeline.report.runs import versions
from pipeline.tables.planning import Plan
from pipeline.tables.sheets import Sheet


def report_files(plan: Plan, sheets: list[Sheet], command: str) -> dict[str, str | bytes]:
    files: dict[str, str | bytes] = {}
    shown = []
    with figures.style():
        for drawing in drawings(plan):
            files[f"figure-{drawing.name}.pdf"], svg = figures.as_pdf_and_svg(drawing.figure, drawing.dataset)
            shown.append((drawing, data_url(svg, "image/svg+xml")))
    tables_of = defaultdict(list)
    for sheet in sheets:
        for note in sheet.notes:
            tables_of[note.text].append(sheet.table.name)
    files["report.html"] = render(
        "report.html",
        name=plan.splits[0].manifest("test").name,
        findings=findings(sheets),
        sheets=sheets,
        shared_notes=[text for text, names in tables_of.items() if len(names) > 1],
        drawings=shown,
        datasets=[_about(dataset) for dataset in plan.stage1.datasets],
        evaluation={"command": command}
        | {name: _plain(v) for name, v in vars(plan.evaluation).items() if v is not None},
        models=model_settings(plan),
        versions=versions(),
    )
    return files


def model_settings(plan: Plan) -> list[tuple[str, str, dict[str, Any]]]:
    """Each model's name, its folder if it has one, and its settings with those that validation chose."""
    return [
        (
            name,
            f"trained/{job.stored.name}" if isinstance(job, Train) else "",
            vars(job.spec.settings) | job.result["chosen"],
        )
        for name, job in plan.prepared().items()
    ]


def _plain(value: object) -> object:
    return ", ".join(map(str, value)) if isinstance(value, tuple) else value


def _about(dataset: Dataset) -> dict[str, Any]:
    manifest = dataset.manifest
    backbones = [BackboneFiles(s.backbone, dataset.space.root).describe() for s in manifest.recipe.streams()]
    settings = {
        "features": manifest.recipe.describe(),
        "decoder": manifest.recipe.decoder,
        "split": manifest.split,
        "extra training crops": manifest.origin.get("views", ""),
        **{
            name: ", ".join(about[name] for about in backbones if name in about)
            for name in ("weights", "checksum")
        },
    }
    return {
        "name": manifest.name,
        "cached": len(dataset.cache),
        "listed": len(manifest.entries),
        "classes": coverage(dataset.cache),
        "settings": {name: value for name, value in settings.items() if value != ""},
    }
