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
# The recording, the times in hundredths, prediction or answer, a digest of the label, and which writing.
STAMP = re.compile(r"e([0-9a-f]{8})-(\d+)-(\d+)-([pa])([0-9a-f]{4})-([0-9a-f]{4})")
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
    key = "e{}-{:.0f}-{:.0f}".format(digest(fingerprint)[:8], *(100 * time for time in event.span))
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
        changes: list[tuple[Event | None, Event | None]] = [(old, None) for old in self._deleted()]
        is_rounded = self._is_rounded()
        for row, event in self._events:
            stamp = STAMP.fullmatch(row.text("row_key"))
            if not event:
                continue
            event = replace(event, label=names.meant_by(event.label))
            old = self._written(row.text("row_key"))
            if not (stamp and old):
                changes += [(None, event)] if event.label else []
                continue
            if is_rounded:
                event = replace(event, start=old.start, end=old.end)
            key = self._key(old)
            says_answer = row.text("label_source").lower() not in ("", PREDICTION)
            is_new_answer = key not in answers.ever if stamp[4] == "a" else says_answer
            if event.span != old.span or _mark(event.label) != stamp[5] or is_new_answer:
                changes.append((old, event))
        steps = [change(old, new, self._recordings[(old or new).video]) for old, new in changes]  # type: ignore[union-attr]
        given = sorted(
            (answer for step in steps for answer in step[0]), key=lambda answer: bool(answer.label)
        )
        # A row copied to make another leaves the original standing.
        standing = {self._key(event) for _, event in self._events if event and event.label}
        answers.record(
            [answer for answer in given if answer.label or answer.key not in standing],
            [key for step in steps for key in step[1] if key not in standing],
        )

    def write(self, events: Sequence[Event]) -> bool:
        """The events from `with_answers`. False, with nothing written, if the file was saved meanwhile."""
        stamps = [f"{self._key(event)}-{event.label_source[0]}{_mark(event.label)}" for event in events]
        stamps = [f"{stamp}-{writing}" for writing in [digest(stamps)[:4]] for stamp in stamps]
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

    def _key(self, event: Event) -> str:
        return answer_for(event, self._recordings[event.video]).key

    def _event(self, row: Row) -> Event | None:
        stamp = STAMP.fullmatch(row.text("row_key"))
        video = row.text("video")
        if stamp and (video not in self._recordings or stamp[1] not in self._by_mark):
            video = self._by_mark.get(stamp[1], "")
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
        if not (stamp and stamp[1] in self._by_mark):
            return None
        return Event(self._by_mark[stamp[1]], int(stamp[2]) / 100, int(stamp[3]) / 100, "")

    def _deleted(self) -> list[Event]:
        """Only a copy of the latest writing can show that a row was deleted."""
        written: list[str] = []
        with suppress(FileNotFoundError, UserError):
            written = read_record(self._ledger)["stamps"]
        present = {row.text("row_key") for row in self._sheet.rows}
        missing = [self._written(key) for key in written if key not in present]
        return [event for event in missing if event] if len(missing) < len(written) else []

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
    return not stamp or stamp[5] != _mark(row.text("label"))


def _rounded(confidence: float | None) -> float | None:
    return None if confidence is None else round(confidence, 4)


def _overlap(a: Event, b: Event) -> float:
    return max(0, min(a.end, b.end) - max(a.start, b.start)) if a.video == b.video else 0
