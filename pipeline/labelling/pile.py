"""A pile of videos with its labels file: answers come in, and labels go out."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from features.errors import UserError
from features.manifest import Entry, Manifest
from features.storage import read_record
from features.store import Store
from pipeline.caching.dataset import Dataset
from pipeline.labelling.answers import Answer, Answers
from pipeline.labelling.examples import Clip, load_clips
from pipeline.labelling.labels_file import LabelsFile, row_keys
from pipeline.labelling.model import Classifier, Judged
from pipeline.labelling.predictions import NONE_OF_THESE, Prediction, Predictions
from pipeline.labelling.shared_sheet import ANSWER


@dataclass(frozen=True)
class Outcome:
    judged: Judged  # of the videos that have no answer
    rows: Predictions  # one for each video, in the order found
    answers: list[Answer]

    @property
    def classes(self) -> list[str]:
        return self.judged.classes


class Pile:
    """`dataset` must be cached. Without `csv` there are no answers."""

    def __init__(self, classifier: Classifier, dataset: Dataset, csv: Path | None = None) -> None:
        self.classifier, self.dataset, self.csv = classifier, dataset, csv
        self.entries = dict(zip(row_keys(dataset.manifest.entries), dataset.manifest.entries, strict=True))
        by_id = {clip.id: clip for clip in load_clips(dataset)}
        self.clips = {key: by_id[entry.id] for key, entry in self.entries.items() if entry.id in by_id}
        self.answers = Answers(csv) if csv else None
        self.gone: Dataset | None = None  # answered videos that are no longer in the pile, but still cached
        self._gone_clips: dict[str, Clip | None] = {}

    def label(self) -> Outcome:
        answers = dict(self.answers.current) if self.answers else {}
        self._recall([answer for answer in answers.values() if answer.key not in self.entries])
        answered = [
            replace(clip, label=answer.label)
            for key, answer in answers.items()
            if (clip := self.clips.get(key) or self._gone_clips.get(key))
        ]
        judged = self.classifier.judge(
            [clip for key, clip in self.clips.items() if key not in answers], answered
        )
        predicted, rows = {row.video: row for row in judged.predictions}, Predictions()
        for key, entry in self.entries.items():
            unread = self.dataset.cache.skipped.get(entry.id, "")
            if answer := answers.get(key):
                rows.append(self.answered_row(answer))
            else:
                rows.append(Prediction(entry.id, "", problem=unread) if unread else predicted[entry.id])
        return Outcome(judged, rows, list(answers.values()))

    def answered_row(self, answer: Answer) -> Prediction:
        video = self.entries[answer.key].id
        problem = self.dataset.cache.skipped.get(video, "" if answer.label else NONE_OF_THESE)
        return Prediction(video, answer.label, problem=problem, label_source=ANSWER)

    def read_file(self) -> LabelsFile:
        assert self.csv
        return LabelsFile(self.csv, self.dataset.manifest.entries, self._earlier)

    def collect(self, file: LabelsFile | None = None) -> LabelsFile:
        """Take in what was typed into the labels file."""
        assert self.answers
        file = file or self.read_file()
        file.collect(self.answers, self.classifier.classes())
        return file

    def update(self) -> Outcome:
        """Label, and write the labels file. If it is saved meanwhile, that version is taken in first."""
        while True:
            file = self.collect()
            outcome = self.label()
            if self.write(file, outcome):
                return outcome

    def write(self, file: LabelsFile, outcome: Outcome) -> bool:
        return file.write(outcome.rows, outcome.answers, rank=len(self.classifier.classes()) == 1)

    def links(self, outcome: Outcome) -> list[tuple[str, str, str]]:
        """The name, label and path of each file that could be read, or that has an answer."""
        assert self.dataset.files
        pairs = [
            (row, item.path)
            for row, item in zip(outcome.rows, self.dataset.files.collection.items, strict=True)
            if (row.video in self.dataset.cache or row.label_source == ANSWER) and os.path.exists(item.path)
        ]
        top = os.path.commonpath([os.path.dirname(path) for _, path in pairs]) if pairs else ""
        return [(os.path.relpath(path, top), row.label, path) for row, path in pairs]

    @cached_property
    def _earlier(self) -> list[Entry]:
        """The last run's pile, which tells what became of a video that the file names."""
        root = self.dataset.space.root
        with suppress(FileNotFoundError, UserError):
            for path in read_record(root / "uses" / "classify.json")["paths"]:
                if path.startswith("datasets/") and root / path != self.dataset.path:
                    entries = Manifest.read(root / path).entries
                    if not any(entry.label for entry in entries):
                        return entries
        return []

    def _recall(self, answers: Sequence[Answer]) -> None:
        if all(answer.key in self._gone_clips for answer in answers):
            return
        space, recipe = self.dataset.space, self.dataset.manifest.recipe
        stores = [Store(space.root, stream) for stream in recipe.streams()]
        entries = [
            Entry(answer.key, "answered", "", answer.fingerprint)
            for answer in answers
            if all(answer.fingerprint in store.places for store in stores)
        ]
        self._gone_clips = dict.fromkeys(answer.key for answer in answers)
        if entries:
            self.gone = Dataset(space, Manifest("answers", recipe, entries))
            self.gone.run()
            names = {answer.key: answer.video for answer in answers}
            self._gone_clips |= {c.id: replace(c, id=names[c.id]) for c in load_clips(self.gone)}
