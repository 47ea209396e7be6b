"""Reviewing the labels of Classify."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from features.errors import UserError
from pipeline.labelling.answers import Answer
from pipeline.labelling.classify_job import LabelVideos
from pipeline.review.session import Session

PATIENCE_SECONDS = 0.8


class ClipsSession(Session):
    def __init__(self, job: LabelVideos) -> None:
        self._job, self._pile = job, job.open_pile()
        assert self._pile.answers
        super().__init__(job.csv, self._pile.answers, job.classifier.classes())
        self._tokens: dict[str, str] = {}  # by id
        for data in filter(None, (job.examples, job.unlabelled)):
            assert data.files
            for entry, item in zip(data.files.entries, data.files.collection.items, strict=True):
                if entry.id in data.cache:
                    self._tokens[entry.id] = self.media.add(item, entry.fingerprint, data.cache)
        self._steps = -1  # of the journal, that the outcome knows of
        self._ranker = ThreadPoolExecutor(1)
        self._pile.collect()
        self.catch_up()

    def answer(self, request: dict[str, Any]) -> None:
        with self.lock:
            if not (entry := self._pile.entries.get(str(request.get("key")))):
                raise UserError("That video is not in this run. Reload the page.")
            label = self.label_from(request.get("label"))
            self.answers.record([Answer(request["key"], entry.id, entry.fingerprint, label)])
            self.changed()
        # With a vast pile or a slow model she goes on in the old order, and the new one follows.
        with suppress(TimeoutError):
            self._ranker.submit(self._rank).result(PATIENCE_SECONDS)

    def catch_up(self) -> None:
        self._ranker.submit(self._rank).result()

    def rows(self) -> dict[str, Any]:
        outcome, asked = self._ranked
        examples = outcome.judged.examples
        shown = {clip.label: clip.id for clip in reversed(examples) if clip.id in self._tokens}
        rows = []
        for key, row in zip(self._pile.entries, outcome.rows, strict=True):
            if answer := self.answers.current.get(key):
                row = self._pile.answered_row(answer)
            rows.append(
                {
                    "key": key,
                    "video": row.video,
                    "media": self._tokens.get(row.video),
                    "label": row.label,
                    "sure": row.sureness,
                    "runnerUp": row.runner_up,
                    "runnerUpSure": row.runner_up_confidence or 0,
                    "example": row.nearest_example or shown.get(row.label, ""),
                    "problem": row.problem,
                    "answered": bool(answer),
                    "rank": asked.get(row.video, len(asked)),
                }
            )
        known = {clip.id: {"media": self._tokens.get(clip.id), "label": clip.label} for clip in examples}
        return {"kind": "clips", "rows": rows, "examples": known}

    def save(self) -> bool:
        file = self._pile.read_file()
        with self.lock:
            self._pile.collect(file)
        self.catch_up()
        return self._pile.write(file, self._ranked[0])

    def finish(self) -> None:
        self._job.publish(self._pile, self._ranked[0])

    def _rank(self) -> None:
        if (steps := self.answers.steps_read) != self._steps:
            outcome = self._pile.label()
            order = [outcome.judged.pile[place] for place in outcome.judged.verdicts.asking_order().tolist()]
            order.sort(key=lambda clip: bool(clip.stillness))
            self._ranked, self._steps = (outcome, {clip.id: rank for rank, clip in enumerate(order)}), steps
            self.touch()
