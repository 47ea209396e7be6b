"""The job behind Classify: a CSV of labels, and a page to check them by."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from features.errors import UserError
from features.storage import write_file
from pipeline.caching.coverage import usable_entries
from pipeline.caching.dataset import Dataset, Stage1
from pipeline.caching.selection import plain_dataset, remembered_extraction
from pipeline.data.collection import Collection
from pipeline.data.folders import VIDEO_TYPES, by_class_folder, by_relative_path, find_files
from pipeline.evaluation.specs import Layer
from pipeline.labelling.model_choice import choose_model
from pipeline.labelling.settings import Labelling
from pipeline.runtime.escaping import csv_text, one_line
from pipeline.runtime.jobs import Job, OneOff
from pipeline.runtime.settings import Overrides, resolve
from pipeline.runtime.workspace import Workspace

if TYPE_CHECKING:
    from pipeline.evaluation.clips import Clips
    from pipeline.labelling.labeller import Prediction

MAX_EXAMPLES = 5000
PAGE_ROWS, PAGE_FRAMES = 1000, 4
HEADER = "video,label,confidence,runner_up"


def example_collection(folder: Path, workdir: Path) -> Collection:
    items = by_class_folder(folder, find_files(folder, VIDEO_TYPES, workdir))
    if len({item.label for item in items} - {""}) < 2:
        raise UserError(f"{folder} must hold a folder of videos for each of two or more classes.")
    check_example_count(len(items))
    return Collection(folder.name, folder, items)


def check_example_count(count: int) -> None:
    if count > MAX_EXAMPLES:
        raise UserError(
            f"{count:,} examples are past the limit of {MAX_EXAMPLES:,}. Keep fewer of each class."
        )


def example_part(dataset: Dataset) -> "Clips":
    from pipeline.evaluation.clips import Clips

    owners: dict[str, Any] = {}
    for entry in (entry for entry in dataset.manifest.entries if entry.fingerprint):
        if (owner := owners.setdefault(entry.fingerprint, entry)).label != entry.label:
            raise UserError(
                f"The examples {owner.id} and {entry.id} are the same video. Keep it in one class."
            )
    usable = usable_entries(dataset.cache)
    readable = {entry.label for entry in usable}
    for entry in dataset.manifest.entries:
        if entry.label and entry.label not in readable:
            reason = dataset.cache.skipped[entry.id]
            raise UserError(
                f"No example of {entry.label} is readable ({entry.id}: {reason}). Add one, or drop the class."
            )
    return Clips.load(dataset.cache, usable)


def with_unread(dataset: Dataset, predictions: "list[Prediction]") -> "list[Prediction]":
    """One row for every file, in the order found."""
    from pipeline.labelling.labeller import Prediction

    rows = {row.video: row for row in predictions}
    rows |= {video: Prediction(video, "", problem=reason) for video, reason in dataset.cache.skipped.items()}
    return [rows[entry.id] for entry in dataset.manifest.entries]


class LabelVideos(OneOff):
    def __init__(self, space: Workspace, given: Mapping[str, Any], model_sections: Layer) -> None:
        super().__init__(space)
        settings = resolve(Labelling, given)
        if not (settings.examples and settings.unlabelled):
            raise UserError("Classify needs --examples DIR (class folders) and --unlabelled DIR.")
        self._csv = settings.csv or space.root / "labels.csv"
        self._page = self._csv.with_suffix(".html")
        _check_replaceable(self._csv, self._page)
        self._model = choose_model(
            space, settings.model, (model_sections, resolve(Overrides, given).settings or {})
        )
        extraction = remembered_extraction(space, given, self._model.extraction_settings())
        folder = settings.unlabelled
        new = Collection(
            folder.name, folder, by_relative_path(folder, find_files(folder, VIDEO_TYPES, space.root))
        )
        self._examples = plain_dataset(
            space, example_collection(settings.examples, space.root), extraction, "video"
        )
        self._new = plain_dataset(space, new, extraction, "video")
        self._model.check(self._new.manifest.recipe)
        self._stage1 = Stage1(space, [self._examples, self._new])

    def needs(self) -> list[Job]:
        return [self._stage1]

    def work(self) -> None:
        from pipeline.evaluation.clips import Clips
        from pipeline.labelling.labeller import Labeller, Prediction

        examples, cache, device = example_part(self._examples), self._new.cache, self.space.start_torch()
        labeller = Labeller(self._model.load(examples.dim, device), examples, device)
        predictions = labeller.predict(
            Clips.load(cache, [e for e in self._new.manifest.entries if e.id in cache])
        )
        right, tried = labeller.leave_one_out()
        summary = f"Labelled {len(predictions):,} videos from {len(examples):,} examples. "
        if tried:
            summary += (
                f"Leave-one-out accuracy on the examples: {100 * right / tried:.1f}% ({right} of {tried})."
            )
        else:
            summary += (
                "With one example a class there is no leave-one-out accuracy, and confidences are rough."
            )
        rows = (
            [round(value, 4) if isinstance(value, float) else value for value in vars(row).values()]
            for row in with_unread(self._new, predictions)
        )
        write_file(self._csv, csv_text([field.name for field in dataclasses.fields(Prediction)], rows))
        write_file(self._page, self._render(predictions, summary))
        kept = (
            [self._model.folder]
            if self._model.folder and self._model.folder.is_relative_to(self.space.root)
            else []
        )
        self.space.note_use("classify", [self._examples.path, self._new.path, *kept])
        if skipped := len(cache.skipped) + len(self._examples.cache.skipped):
            summary += f" {skipped} files were skipped; see {self.space.root / 'skipped.csv'}."
        print(f"{one_line(summary)}\nLabels: {self._csv}\nPage:   {self._page}", flush=True)

    def _render(self, predictions: "list[Prediction]", summary: str) -> str:
        from pipeline.report.html import pictures, render, strip_url

        shown = sorted(predictions, key=lambda row: row.confidence or 0)[:PAGE_ROWS]
        own = pictures(self._new.cache, [row.video for row in shown])
        nearest = pictures(self._examples.cache, [row.nearest_example for row in shown])
        rows = [
            (row, strip_url(a, PAGE_FRAMES), strip_url(b, PAGE_FRAMES))
            for row, a, b in zip(shown, own, nearest, strict=True)
        ]
        skipped = self._examples.cache.skipped | self._new.cache.skipped
        folder = self._new.manifest.name
        return render(
            "labels.html", folder=folder, summary=summary, rows=rows, total=len(predictions), skipped=skipped
        )


def _check_replaceable(csv: Path, page: Path) -> None:
    """Earlier output of Classify is replaced, but never a file of the user's own."""
    if csv == page or csv.is_dir():
        raise UserError(f"--csv {csv} must name a file such as labels.csv.")
    for path, mark in ((csv, HEADER), (page, "<title>Labels for")):
        if path.is_file() and path.stat().st_size and mark.encode() not in path.read_bytes()[:1000]:
            raise UserError(f"{path} exists and was not written by Classify. Choose another --csv.")
