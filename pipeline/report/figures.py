"""The report's figures, drawn once and saved as both PDF and SVG.

Everything is placed by hand, in inches from the top left: axes, and a layout engine to arrange them, would
take most of the time of a short run.
"""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pipeline.runtime.escaping import one_line

BLUE, ORANGE, GREY = "#1f6fb2", "#c8570d", "#8a8f98"
WIDTH, FOOTER, MAX_CLASSES = 7, 0.2, 60
STYLE: Any = {
    "text.parse_math": False,  # a class name may hold dollar signs
    "font.size": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 8,
    "axes.titley": 1.0,
    "svg.hashsalt": "fewshot-video",
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
}
Tiles = list[np.ndarray]


@contextmanager
def style() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


class Canvas:
    def __init__(self, height: float) -> None:
        self._height = height + FOOTER
        self.figure = Figure((WIDTH, self._height))
        self.paper = self.figure.add_axes(
            (0, 0, 1, 1), xlim=(0, WIDTH), ylim=(self._height, 0), autoscale_on=False
        )
        self.paper.set_axis_off()

    def axes(self, left: float, top: float, width: float, height: float, **options: Any) -> Axes:
        box = (left / WIDTH, 1 - (top + height) / self._height, width / WIDTH, height / self._height)
        return self.figure.add_axes(box, **options)

    def text(
        self, x: float, y: float, text: str, ha: str = "center", va: str = "top", **options: Any
    ) -> None:
        self.paper.text(x, y, text, ha=ha, va=va, **options)

    def image(
        self, pixels: np.ndarray, left: float, top: float, width: float, height: float, **options: Any
    ) -> None:
        box = (left, left + width, top + height, top)
        self.paper.imshow(pixels, extent=box, aspect="auto", interpolation="none", **options)

    def tile(self, tiles: Tiles, centre: float, top: float, caption: str, colour: str = "black") -> None:
        """A video's most typical frame, an inch wide."""
        median = np.median(tiles, axis=0) if tiles else 0
        frame = min(tiles, key=lambda tile: np.abs(tile - median).mean(), default=np.full((1, 1, 3), 0.9))
        self.image(frame, centre - 0.5, top, 1, 1)
        self.text(centre, top + 1.05, caption, color=colour)


def as_pdf_and_svg(figure: Figure, dataset: str) -> tuple[bytes, bytes]:
    figure.text(
        0.5, 0.05 / figure.get_figheight(), f"Data: {_short(dataset, 100)}", ha="center", size=7, color=GREY
    )
    pdf, svg = io.BytesIO(), io.BytesIO()
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return pdf.getvalue(), svg.getvalue()


def accuracy_by_class(by_model: dict[str, dict[str, float]], classes: list[str], shape: str) -> Figure:
    classes = sorted(classes, key=next(iter(by_model.values())).__getitem__)
    if len(classes) > MAX_CLASSES:
        classes = classes[: MAX_CLASSES // 2] + classes[-MAX_CLASSES // 2 :]
        shape = f"The best and worst {MAX_CLASSES // 2} classes: {shape}"
    names, height = [_short(name, 36) for name in classes], 0.8 / len(by_model)
    canvas, left = Canvas(0.8 + 0.24 * len(classes)), min(3.2, 0.4 + 0.08 * max(map(len, names)))
    axes = canvas.axes(left, 0.35, WIDTH - 0.2 - left, 0.24 * len(classes))
    for number, ((model, values), colour) in enumerate(zip(by_model.items(), (BLUE, GREY), strict=False)):
        places = np.arange(len(classes)) + 0.4 - height * (number + 0.5)
        axes.barh(places, [values[name] for name in classes], height, color=colour, label=_short(model, 40))
    axes.set_yticks(range(len(classes)), names)
    axes.set(xlim=(0, 100), ylim=(-0.6, len(classes) - 0.4), xlabel=f"{shape} accuracy (%)")
    canvas.figure.legend(loc="upper right", ncols=2, frameon=False)
    return canvas.figure


def memory_steps(episode: dict[str, Any], pictures: list[Tiles]) -> Figure:
    slots, blends, labels, way = (episode[name] for name in ("slots", "blends", "labels", "way"))
    column, below = WIDTH / way, 0.55 + 1.3 * len(slots) / way
    canvas = Canvas(below + 1.9)
    for step, (slot, blend) in enumerate(zip(slots, blends, strict=True)):
        caption = f"{step + 1}. {'blend into' if blend else 'insert in'} slot {slot + 1}"
        centre = column * (step % way + 0.5)
        canvas.tile(pictures[step], centre, 0.25 + 1.3 * (step // way), caption, ORANGE if blend else BLUE)
        if step < way:
            canvas.text(centre, 0.08, _short(labels[step]))
    caption = f"nearest: slot {episode['nearest_slot'] + 1}\nsays {_short(episode['prediction'], 16)}"
    canvas.text(column / 2, below - 0.17, f"query: {_short(labels[-1], 14)}")
    canvas.tile(pictures[-1], column / 2, below, caption)
    axes, steps = canvas.axes(column + 0.6, below, WIDTH - column - 0.75, 1.45), np.arange(1, len(slots) + 1)
    used = sorted(set(slots))
    axes.hlines(
        [s + 1 for s in used], [slots.index(s) + 1 for s in used], len(slots) + 1, "#d9dde3", zorder=0
    )
    for is_blend, name, colour, marker in ((False, "insert", BLUE, "s"), (True, "blend", ORANGE, "o")):
        chosen = np.array(blends) == is_blend
        axes.scatter(steps[chosen], np.array(slots)[chosen] + 1, color=colour, marker=marker, label=name)
    axes.scatter(
        len(slots) + 1, episode["nearest_slot"] + 1, color="black", marker="*", s=70, label="query reads"
    )
    axes.set(
        xlabel="step", ylabel="slot", xticks=steps[::2], yticks=range(1, max(slots) + 2, 1 + len(used) // 9)
    )
    axes.legend(frameon=False, ncols=3, loc="lower left", bbox_to_anchor=(0, 1), borderpad=0)
    return canvas.figure


def saliency(
    labels: list[str], attention: list[Any], pictures: list[Tiles], favourites: list[Tiles]
) -> Figure:
    count, left = len(favourites), 0.4
    side = (WIDTH - left - 0.1) / max(10, *map(len, attention))
    band, strip = min(0.15, 1.5 / count), side if any(pictures) else 0
    block, galleries = 0.3 + strip + band * count, favourites[:10] if any(favourites) else []
    canvas = Canvas(block * len(attention) + (0.4 + (side + 0.04) * len(galleries) if galleries else 0.1))
    for number, (label, weights, tiles) in enumerate(zip(labels, attention, pictures, strict=False)):
        top, width = block * number + 0.27, side * len(weights)
        canvas.text(left, top - 0.17, _short(label, 60), "left")
        if tiles:
            canvas.image(np.hstack(tiles), left, top, width, side)
        canvas.image(
            np.array(weights).T, left, top + strip, width, band * count, cmap="Blues", vmin=0, vmax=1
        )
        for n in range(0, count, math.ceil(count / 10)):
            canvas.text(left - 0.06, top + strip + band * (n + 0.5), f"q{n + 1}", "right", "center", size=7)
        for frame, shares in enumerate(weights if count <= 10 else []):  # each frame's largest weight
            x, y = left + side * (frame + 0.5), top + strip + band * (np.argmax(shares) + 0.55)
            colour = "white" if max(shares) > 0.55 else "black"
            canvas.text(x, float(y), f"{max(shares):.2f}", va="center", size=7, color=colour)
    for number, tiles in enumerate(galleries):
        top = block * len(attention) + 0.37 + (side + 0.04) * number
        if not number:
            canvas.text(left, top - 0.17, "The frames that each descriptor weighs most, one a video", "left")
        canvas.text(left - 0.06, top + side / 2, f"q{number + 1}", "right", "center", size=7)
        canvas.image(np.hstack(tiles), left, top, side * len(tiles), side)
    return canvas.figure


def training_curves(histories: dict[str, dict[str, Any]]) -> Figure:
    columns = min(3, len(histories))
    canvas, width = Canvas(1.85 * math.ceil(len(histories) / columns)), (WIDTH - 0.2) / columns
    for number, (name, history) in enumerate(histories.items()):
        row, column = divmod(number, columns)
        left, top = 0.65 + width * column, 0.4 + 1.85 * row
        axes = canvas.axes(left, top, width - 0.6, 1.05)
        accuracy = {point["step"]: point["accuracy"] for point in history["curve"]}
        axes.plot(list(accuracy), list(accuracy.values()), color=BLUE, marker=".")
        axes.plot(history["chosen_step"], accuracy[history["chosen_step"]], "o", color=ORANGE)
        axes.xaxis.set_major_locator(MaxNLocator(3, integer=True))
        axes.yaxis.set_major_locator(MaxNLocator(2, steps=[1, 2, 5, 10]))
        axes.ticklabel_format(useOffset=False)
        centre = left + (width - 0.6) / 2
        canvas.text(centre, top - 0.32, f"{_short(name, 34)}\nchosen: step {history['chosen_step']}")
        canvas.text(centre, top + 1.28, "step")
        if not column:
            canvas.text(0.12, top + 0.52, "validation (%)", va="center", rotation=90)
    return canvas.figure


def external_matches(queries: list[dict[str, Any]], shown: list[Tiles], matched: list[list[Tiles]]) -> Figure:
    canvas, column = Canvas(1.5 * len(queries)), WIDTH / 4
    for number, (query, tiles, others) in enumerate(zip(queries, shown, matched, strict=True)):
        top = 0.08 + 1.5 * number
        canvas.tile(tiles, column / 2, top, f"query\n{_short(query['label'], 24)}", ORANGE)
        for rank, (match, other) in enumerate(zip(query["matches"], others, strict=True)):
            canvas.tile(
                other,
                column * (rank + 1.5),
                top,
                f"weight {match['weight']:.2f}\n{_short(match['label'], 24)}",
            )
    return canvas.figure


def _short(name: str, width: int = 20) -> str:
    name = one_line(name)
    return name if len(name) <= width else f"{name[: width - 1]}…"
