"""The timeline picture: a panel for each recording, and in it a lane for each class."""

import io
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence

import matplotlib
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MultipleLocator

from pipeline.labelling.events_file import Event
from pipeline.locating.exports import by_video, clock
from pipeline.runtime.escaping import one_line

MAX_LANES, MAX_PANELS = 160, 16
WIDTH, LANE, ABOVE, BELOW, FOOT = 11, 0.2, 0.3, 0.3, 0.3  # inches
TICKS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 86_400)  # seconds
GREY = "#6b7078"
Span = tuple[float, float]


def timeline(
    events: Sequence[Event],
    classes: Sequence[str],
    lengths: Mapping[str, float],
    unread: Mapping[str, Sequence[Span]],
) -> bytes:
    """A PNG. Of very many recordings or classes it shows the busiest, and says so."""
    grouped = by_video(events)
    lanes = _busiest(classes, [event.label for event in events], MAX_LANES // 4)
    shown = _busiest(
        list(lengths), [event.video for event in events], min(MAX_PANELS, MAX_LANES // len(lanes))
    )
    panel = ABOVE + LANE * len(lanes) + BELOW
    height = panel * len(shown) + FOOT
    left = 0.3 + 0.075 * max(len(_short(name, 28)) for name in lanes)
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 8}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((WIDTH, height))
        for number, video in enumerate(shown):
            bottom = height - panel * (number + 1) + BELOW
            place = (left / WIDTH, bottom / height, (WIDTH - left - 0.35) / WIDTH, LANE * len(lanes) / height)
            axes = figure.add_axes(place)
            axes.set_title(_short(video, 110), loc="left", fontsize=9, pad=4, y=1)
            _draw(axes, grouped[video], lanes, lengths[video], unread.get(video, ()))
        notes = ["Paler is less sure."]
        notes += ["Your answers are outlined."] * any(event.confidence is None for event in events)
        notes += ["Hatched stretches could not be read."] * any(unread.get(video) for video in shown)
        for part, whole, noun in ((shown, lengths, "recordings"), (lanes, classes, "classes")):
            notes += [f"The {len(part)} of {len(whole):,} {noun} with the most events."] * (
                len(part) < len(whole)
            )
        figure.text(left / WIDTH, 0.1 / height, " ".join(notes), color=GREY)
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", dpi=130)
    return buffer.getvalue()


def _draw(axes: Axes, events: list[Event], lanes: list[str], length: float, unread: Sequence[Span]) -> None:
    least = length / 800  # so that a second in eight hours still shows
    for lane, label in enumerate(lanes):
        own, colour = [event for event in events if event.label == label], f"C{lane % 10}"
        axes.axhline(lane, color="#e4e6e9", linewidth=0.6, zorder=0)
        if own:
            axes.broken_barh(
                [(event.start, max(event.end - event.start, least)) for event in own],
                (lane - 0.4, 0.8),
                facecolors=[to_rgba(colour, 0.3 + 0.7 * (event.confidence or 1)) for event in own],
                edgecolors=["black" if event.confidence is None else "none" for event in own],
                linewidth=0.9,
            )
    for span in unread:
        axes.axvspan(*span, fill=False, hatch="///", edgecolor=GREY, linewidth=0)
    axes.set(xlim=(0, length), ylim=(len(lanes) - 0.5, -0.5))
    axes.set_yticks(range(len(lanes)), [_short(name, 28) for name in lanes])
    axes.xaxis.set_major_locator(
        MultipleLocator(next((tick for tick in TICKS if length <= 12 * tick), length / 8))
    )
    axes.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: clock(seconds)[3 * (length < 3600) : -4]))
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)


def _busiest(names: Sequence[str], uses: list[str], count: int) -> list[str]:
    used = Counter(uses)
    chosen = set(sorted(names, key=lambda name: -used[name])[:count])
    return [name for name in names if name in chosen]


def _short(text: str, limit: int) -> str:
    text = one_line(text)
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[1 - limit // 2 :]}"
