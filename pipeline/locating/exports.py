"""Events as totals, as WebVTT, and as a table for ELAN."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from html import escape

from pipeline.labelling.events_file import Event
from pipeline.runtime.escaping import csv_text, one_line


def clock(seconds: float) -> str:
    """hh:mm:ss.ttt"""
    minutes, thousandths = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{thousandths / 1000:06.3f}"


def totals(events: Iterable[Event], classes: Iterable[str]) -> dict[str, tuple[int, float]]:
    """The number of events and their seconds, for each class."""
    lengths: dict[str, list[float]] = {name: [] for name in classes}
    for event in events:
        lengths.setdefault(event.label, []).append(event.end - event.start)
    return {name: (len(seconds), sum(seconds)) for name, seconds in lengths.items()}


def by_video(events: Iterable[Event]) -> dict[str, list[Event]]:
    grouped = defaultdict(list)
    for event in events:
        grouped[event.video].append(event)
    return grouped


def totals_text(events: Sequence[Event], classes: Sequence[str], lengths: Mapping[str, float]) -> str:
    grouped = by_video(events)
    rows = [
        (video, label, count, round(seconds, 2), round(seconds / length, 4))
        for video, length in lengths.items()
        for label, (count, seconds) in totals(grouped[video], classes).items()
    ]
    return csv_text(("video", "label", "events", "seconds", "share"), rows)


def webvtt(events: Iterable[Event]) -> str:
    """One recording's events, which must be in order of their starts."""
    cues = [
        f"{clock(e.start)} --> {clock(e.end)}\n{escape(one_line(e.label), quote=False)}\n" for e in events
    ]
    return "\n".join(["WEBVTT\n", *cues])


def elan(events: Iterable[Event]) -> str:
    """Tier, begin time, end time and annotation, with a tier for each class.

    ELAN knows no quoting, takes a number without a point for milliseconds, and would take the colons
    of clock times for the delimiter.
    """
    return "".join(f"{one_line(e.label)}\t{e.start:.3f}\t{e.end:.3f}\t{one_line(e.label)}\n" for e in events)
