"""Reviewing the labels of Classify."""

from typing import Any

from features.errors import UserError
from pipeline.labelling.answers import Answer
from pipeline.labelling.classify_job import LabelVideos
from pipeline.labelling.shared_sheet import ANSWER
from pipeline.review.session import Session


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
        self._steps = -1
        self._pile.collect()
        self.catch_up()

    def answer(self, request: dict[str, Any]) -> None:
        with self.lock:
            if not (entry := self._pile.entries.get(str(request.get("key")))):
                raise UserError("That video is not in this run. Reload the page.")
            label = self.label_from(request.get("label"))
            self.answers.record([Answer(request["key"], entry.id, entry.fingerprint, label)])
            self.changed()

    def catch_up(self) -> None:
        if self._steps != self.answers.steps_read:
            self._outcome, self._steps = self._pile.label(), self.answers.steps_read
            judged = self._outcome.judged
            order = [judged.pile[place] for place in judged.verdicts.asking_order().tolist()]
            order.sort(key=lambda clip: bool(clip.stillness))
            self._asked = {clip.id: rank for rank, clip in enumerate(order)}
            self.touch()

    def rows(self) -> dict[str, Any]:
        examples = self._outcome.judged.examples
        shown = {clip.label: clip.id for clip in reversed(examples) if clip.id in self._tokens}
        rows = []
        for key, row in zip(self._pile.entries, self._outcome.rows, strict=True):
            example = row.nearest_example or shown.get(row.label, "")
            rows.append(
                {
                    "key": key,
                    "video": row.video,
                    "media": self._tokens.get(row.video),
                    "label": row.label,
                    "sure": round(row.sureness, 3),
                    "runnerUp": row.runner_up,
                    "runnerUpSure": round(row.runner_up_confidence or 0, 3),
                    "example": example,
                    "problem": row.problem,
                    "answered": row.label_source == ANSWER,
                    "rank": self._asked.get(row.video, len(self._asked)),
                }
            )
        known = {clip.id: {"media": self._tokens.get(clip.id), "label": clip.label} for clip in examples}
        return {"kind": "clips", "rows": rows, "examples": known}

    def save(self) -> bool:
        file = self._pile.read_file()
        with self.lock:
            self._pile.collect(file)
            self.catch_up()
            outcome = self._outcome
        return self._pile.write(file, outcome)

    def finish(self) -> None:
        self._job.publish(self._pile, self._outcome)
