"""Reviewing the events of Locate."""

from typing import Any

from pydantic import BaseModel, Field, ValidationError

from features.errors import UserError
from features.fingerprints import stamp
from pipeline.labelling.events_file import Event, EventsFile, answer_for, change, with_answers
from pipeline.labelling.shared_sheet import ANSWER
from pipeline.locating.job import LocateEvents
from pipeline.review.session import Session

LEAST_SECONDS = 0.02


class _Event(BaseModel):
    video: str
    start: float = Field(ge=0, allow_inf_nan=False)
    end: float = Field(allow_inf_nan=False)
    label: str


class _Change(BaseModel):
    old: _Event | None = None
    new: _Event | None = None


class RecordingsSession(Session):
    """An answer shows at once. Searching hours of footage again takes longer, so the writer does that."""

    def __init__(self, job: LocateEvents) -> None:
        super().__init__(job.csv, job.answers, job.locator.classes([]))
        self._job = job
        self._prints = {item.id: fingerprint for item, fingerprint, _ in job.recordings}
        self._recordings: dict[str, dict[str, Any]] = {
            item.id: {
                "video": item.id,
                "media": self.media.add(item, fingerprint, seconds=duration),
                "duration": duration,
            }
            for item, fingerprint, duration in job.recordings
        }
        self._examples: dict[str, dict[str, str]] = {}
        EventsFile(self.csv, self._prints).collect(self.answers, self.classes)
        self._predicted: list[Event] = []
        self._searched = -1  # the steps of the journal that the predictions know of
        self._search()

    def answer(self, request: dict[str, Any]) -> None:
        try:
            asked = _Change.model_validate(request)
        except ValidationError:
            raise UserError("An event has a video, a start and an end in seconds, and a label.") from None
        with self.lock:
            old, new = (self._checked(event) if event else None for event in (asked.old, asked.new))
            videos = {event.video for event in (old, new) if event}
            if len(videos) != 1:
                raise UserError("Change one event of one recording at a time.")
            self.answers.record(*change(old, new, self._prints[videos.pop()]))
            self.changed()
        self.catch_up()

    def catch_up(self) -> None:
        with self.lock:
            self._events = with_answers(self._predicted, self.answers.current.values(), self._prints)
            self.touch()

    def rows(self) -> dict[str, Any]:
        shown = {example["label"]: name for name, example in reversed(self._examples.items())}
        rows = [
            {
                "key": answer_for(event, self._prints[event.video]).key,
                "video": event.video,
                "media": self._recordings[event.video]["media"],
                "start": event.span[0],
                "end": event.span[1],
                "label": event.label,
                "sure": 1 if event.confidence is None else round(event.confidence, 3),
                "example": event.nearest_example or shown.get(event.label, ""),
                "answered": event.label_source == ANSWER,
            }
            for event in self._events
        ]
        recordings = list(self._recordings.values())
        return {"kind": "events", "rows": rows, "examples": self._examples, "recordings": recordings}

    def save(self) -> bool:
        if not self._write():  # first her answer, then what follows from it
            return False
        return self._write() if self._search() else True

    def finish(self) -> None:
        self._job.publish(self._events)

    def _write(self) -> bool:
        file = EventsFile(self.csv, self._prints)
        with self.lock:
            file.collect(self.answers, self.classes)
            self.catch_up()
            events = self._events
        return file.write(events)

    def _search(self) -> bool:
        """Whether there was anything new to search with."""
        with self.lock:
            answered, steps = list(self.answers.current.values()), self.answers.steps_read
        if steps == self._searched:
            return False
        predicted = self._job.locator.find(answered)  # she may answer again meanwhile
        with self.lock:
            self._predicted, self._searched = predicted, steps
            self._examples = {
                name: {"media": self.media.add(item, item.path + stamp(item.path)), "label": item.label}
                for name, item in self._job.example_items.items()
            }
            self.catch_up()
        return True

    def _checked(self, event: _Event) -> Event:
        if event.video not in self._recordings:
            raise UserError("That recording is not in this run. Reload the page.")
        end = min(event.end, self._recordings[event.video]["duration"])
        if end - event.start < LEAST_SECONDS:
            raise UserError("An event must start before it ends, within its recording.")
        return Event(event.video, event.start, end, self.label_from(event.label))
