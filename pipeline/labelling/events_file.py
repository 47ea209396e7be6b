"""The events file: Locate's events go out through it, and the user's answers come back."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from features.errors import UserError
from features.storage import digest, read_record, write_record
from pipeline.data.sheets import seconds
from pipeline.labelling.answers import Answer, Answers
from pipeline.labelling.class_names import ClassNames, loosely
from pipeline.labelling.shared_sheet import ANSWER, PREDICTION, Row, SharedSheet

COLUMNS = ("video", "start", "end", "label", "confidence", "label_source", "row_key")
# The event's key (times are in hundredths), whether it is a prediction or an answer, and which writing.
STAMP = re.compile(
    r"(?P<key>e(?P<video>\w{8})-(?P<start>\d+)-(?P<end>\d+)-(?P<label>\w{4}))-(?P<source>[pa])\w{4}"
)
SLIVER = 0.5  # seconds: less than this of a predicted event is not left beside an answer
Span = tuple[float, float]


@dataclass(frozen=True)
class Event:
    video: str
    start: float
    end: float
    label: str  # "" only in an answer: nothing happens here
    confidence: float | None = None
    nearest_example: str = ""
    label_source: str = PREDICTION

    @property
    def span(self) -> Span:
        return round(self.start, 2), round(self.end, 2)


def answer_for(event: Event, fingerprint: str) -> Answer:
    start, end = (round(100 * time) for time in event.span)
    key = f"e{digest(fingerprint)[:8]}-{start}-{end}-{_mark(event.label)}"
    return Answer(key, event.video, fingerprint, event.label, event.span)


def change(old: Event | None, new: Event | None, fingerprint: str) -> tuple[list[Answer], list[str]]:
    """The answers to give and to withdraw when an event is added, accepted, relabelled, moved or removed."""
    events = [new] if new else []
    if old:
        left = outside(old.span, [new.span] if new else [], least=0.01)
        events += [Event(old.video, *span, "") for span in left]
    given = [answer_for(event, fingerprint) for event in events]
    stale = {answer_for(old, fingerprint).key} if old else set()
    return given, sorted(stale - {answer.key for answer in given})


def outside(span: Span, holes: Iterable[Span], least: float = SLIVER) -> list[Span]:
    pieces = [span]
    for low, high in holes:
        if low < span[1] and high > span[0]:
            cut = [
                part for start, end in pieces for part in ((start, min(end, low)), (max(start, high), end))
            ]
            pieces = [(start, end) for start, end in cut if end - start >= least]
    return pieces


def with_answers(
    predicted: Iterable[Event], answered: Iterable[Answer], recordings: Mapping[str, str]
) -> list[Event]:
    """Her events, and the predicted ones where she has said nothing. `recordings`: fingerprints by id."""
    said: dict[str, list[Answer]] = defaultdict(list)
    for answer in answered:
        said[answer.fingerprint].append(answer)
    events = [
        Event(video, *answer.span, answer.label, label_source=ANSWER)
        for video, fingerprint in recordings.items()
        for answer in said[fingerprint]
        if answer.label and answer.span
    ]
    for event in predicted:
        holes = [answer.span for answer in said[recordings[event.video]] if answer.span]
        events += [replace(event, start=start, end=end) for start, end in outside(event.span, holes)]
    order = {video: number for number, video in enumerate(recordings)}
    return sorted(events, key=lambda event: (order[event.video], event.start, event.end))


def open_sheet(path: Path) -> SharedSheet:
    return SharedSheet(path, COLUMNS, "Locate", lambda present: present >= {"start", "end", "row_key"})


class EventsFile:
    """The file as it stands now. `recordings` gives the fingerprint of each by its id."""

    def __init__(self, path: Path, recordings: Mapping[str, str]) -> None:
        self._sheet, self._recordings = open_sheet(path), recordings
        self._ledger = path.with_name(f".{path.name}.written.json")
        self._by_mark = {digest(fingerprint)[:8]: video for video, fingerprint in recordings.items()}
        self._events = [(row, self._event(row)) for row in self._sheet.rows]

    def collect(self, answers: Answers, classes: Iterable[str]) -> None:
        """Enter in the journal the rows that were added, edited, accepted or deleted in the file."""
        answers.refresh()
        names = ClassNames([*classes, *(answer.label for answer in answers.current.values())])
        steps = [self._change(stamp, None) for stamp in self._deleted()]
        is_rounded, standing = self._is_rounded(), set()
        for row, typed in self._events:
            if not typed:
                continue
            event, stamp = (
                replace(typed, label=names.meant_by(typed.label)),
                STAMP.fullmatch(row.text("row_key")),
            )
            if stamp and (old := self._written(stamp[0])):
                event = replace(event, start=old.start, end=old.end) if is_rounded else event
                says_answer = row.text("label_source").lower() not in ("", PREDICTION)
                is_new_answer = stamp["key"] not in answers.ever if stamp["source"] == "a" else says_answer
                if self._key(event) != stamp["key"] or is_new_answer:
                    steps.append(self._change(stamp[0], event))
            elif event.label:
                steps.append(change(None, event, self._recordings[event.video]))
            if event.label:
                standing |= {self._key(event), self._key(replace(event, label=""))}
        # A row that was copied to make another leaves the original standing.
        answers.record(
            [answer for given, _ in steps for answer in given if answer.label or answer.key not in standing],
            [key for _, withdrawn in steps for key in withdrawn if key not in standing],
        )

    def write(self, events: Sequence[Event]) -> bool:
        """The events from `with_answers`. False, with nothing written, if the file was saved meanwhile."""
        stamps = [f"{self._key(event)}-{event.label_source[0]}" for event in events]
        writing = digest(stamps)[:4]
        stamps = [stamp + writing for stamp in stamps]
        rows = [
            Row(
                dict(
                    zip(
                        COLUMNS,
                        (e.video, *e.span, e.label, _rounded(e.confidence), e.label_source, stamp),
                        strict=True,
                    )
                )
            )
            for e, stamp in zip(events, stamps, strict=True)
        ]
        kept = []
        for row, old in self._events:
            if not old:  # of a recording that is gone, or not an event at all
                is_plain = row.text("label_source") == PREDICTION and not (
                    row.has_more or _is_relabelled(row)
                )
                kept += [] if is_plain else [Row(place=row.place)]
            elif row.has_more:  # her notes go to the event that took this one's place
                shares = [
                    _overlap(old, event) * (new.place is None)
                    for event, new in zip(events, rows, strict=True)
                ]
                if max(shares, default=0) > 0:
                    rows[shares.index(max(shares))].place = row.place
                else:
                    kept.append(Row(dict.fromkeys(COLUMNS[3:], ""), row.place))
        if not self._sheet.write(rows + kept):
            return False
        write_record(self._ledger, stamps=stamps)
        return True

    def _change(self, stamp: str, new: Event | None) -> tuple[list[Answer], list[str]]:
        old, key = self._written(stamp), stamp.rpartition("-")[0]
        assert old
        given, _ = change(old, new, self._recordings[(new or old).video])
        return given, [key] * (key not in {answer.key for answer in given})

    def _key(self, event: Event) -> str:
        return answer_for(event, self._recordings[event.video]).key

    def _event(self, row: Row) -> Event | None:
        stamp = STAMP.fullmatch(row.text("row_key"))
        video = row.text("video")
        if stamp and (video not in self._recordings or stamp["video"] not in self._by_mark):
            video = self._by_mark.get(stamp["video"], "")
        if video not in self._recordings:
            return None
        start, end = seconds(row.text("start")), seconds(row.text("end"))
        if start is None or end is None or start > end or (start == end and not stamp):
            raise UserError(
                f"{self._sheet.path}, row {(row.place or 0) + 1}: {row.text('start')!r} to "
                f"{row.text('end')!r} is not a span of time. Give seconds or clock times, the start first."
            )
        return Event(video, start, end, row.text("label"))

    def _written(self, key: str) -> Event | None:
        stamp = STAMP.fullmatch(key)
        if not (stamp and stamp["video"] in self._by_mark):
            return None
        return Event(self._by_mark[stamp["video"]], int(stamp["start"]) / 100, int(stamp["end"]) / 100, "")

    def _deleted(self) -> list[str]:
        """Only a copy of the latest writing can show that a row was deleted."""
        written: list[str] = []
        with suppress(FileNotFoundError, UserError):
            written = read_record(self._ledger)["stamps"]
        present = {row.text("row_key") for row in self._sheet.rows}
        missing = [stamp for stamp in written if stamp not in present]
        return list(filter(self._written, missing)) if len(missing) < len(written) else []

    def _is_rounded(self) -> bool:
        """Whether a spreadsheet has saved every time with fewer decimals, which moves no event."""
        pairs = [
            pair
            for row, event in self._events
            if event and (old := self._written(row.text("row_key")))
            for pair in zip(event.span, old.span, strict=True)
        ]
        return sum(now != then for now, then in pairs) > 2 and any(
            all(now == round(now, digits) and abs(now - then) <= 0.501 / 10**digits for now, then in pairs)
            for digits in (0, 1)
        )


def _mark(label: str) -> str:
    return digest(loosely(label))[:4]


def _is_relabelled(row: Row) -> bool:
    stamp = STAMP.fullmatch(row.text("row_key"))
    return not stamp or stamp["label"] != _mark(row.text("label"))


def _rounded(confidence: float | None) -> float | None:
    return None if confidence is None else round(confidence, 4)


def _overlap(a: Event, b: Event) -> float:
    return max(0, min(a.end, b.end) - max(a.start, b.start)) if a.video == b.video else 0
