"""The report's figures, drawn once and saved as both SVG and PDF."""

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

from features import thumbnails

BLUE, ORANGE, GREY = "#1f6fb2", "#c8570d", "#8a8f98"
STYLE: Any = {
    "text.parse_math": False,  # a class name may hold dollar signs
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9,
    "svg.hashsalt": "fewshot-video",
    "pdf.fonttype": 42,
}
Tiles = list[np.ndarray]


@contextmanager
def style() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def save(figure: Figure, kind: str, source: str) -> bytes:
    figure.supxlabel(source, fontsize=7, color=GREY)
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, metadata={"Date" if kind == "svg" else "CreationDate": None})
    return buffer.getvalue()


def accuracy_by_class(by_model: dict[str, dict[str, float]]) -> Figure:
    first = next(iter(by_model.values()))
    classes = sorted(first, key=first.__getitem__)
    figure = Figure((7, 1.2 + 0.24 * len(classes)), layout="constrained")
    axes, height = figure.subplots(), 0.8 / len(by_model)
    for number, ((model, values), colour) in enumerate(zip(by_model.items(), (BLUE, GREY), strict=False)):
        places = np.arange(len(classes)) + 0.4 - height * (number + 0.5)
        axes.barh(places, [values[name] for name in classes], height, color=colour, label=model)
    axes.set_yticks(range(len(classes)), [_short(name, 40) for name in classes])
    axes.set(xlim=(0, 100), ylim=(-0.6, len(classes) - 0.4), xlabel="5-way 1-shot accuracy (%)")
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    return figure


def memory_steps(episode: dict[str, Any], pictures: list[Tiles], way: int) -> Figure:
    slots, blends = episode["slots"], episode["blends"]
    rounds = len(slots) // way
    figure = Figure((7, 1.45 * rounds + 2.4), layout="constrained")
    grid = figure.add_gridspec(rounds + 1, way, height_ratios=[1] * rounds + [1.4])
    for step, (slot, blend) in enumerate(zip(slots, blends, strict=True)):
        caption = f"{step + 1}. {'blend into' if blend else 'insert in'} slot {slot + 1}"
        title = _short(episode["labels"][step]) if step < way else ""
        _tile(
            figure.add_subplot(grid[divmod(step, way)]),
            pictures[step],
            caption,
            title,
            ORANGE if blend else BLUE,
        )
    caption = f"nearest: slot {episode['nearest_slot'] + 1}\nsays {_short(episode['prediction'], 16)}"
    _tile(
        figure.add_subplot(grid[rounds, 0]),
        pictures[-1],
        caption,
        f"query: {_short(episode['labels'][-1], 14)}",
    )
    axes, steps = figure.add_subplot(grid[rounds, 1:]), np.arange(1, len(slots) + 1)
    for slot in set(slots):
        axes.plot([slots.index(slot) + 1, len(slots) + 1], [slot + 1] * 2, color="#d9dde3", zorder=0)
    for is_blend, name, colour, marker in ((False, "insert", BLUE, "s"), (True, "blend", ORANGE, "o")):
        chosen = np.array(blends) == is_blend
        axes.scatter(steps[chosen], np.array(slots)[chosen] + 1, color=colour, marker=marker, label=name)
    axes.scatter(
        len(slots) + 1, episode["nearest_slot"] + 1, color="black", marker="*", s=70, label="query reads"
    )
    axes.set(xlabel="step", ylabel="slot", xticks=steps, yticks=range(1, max(slots) + 2))
    axes.legend(frameon=False, ncols=3, loc="lower left", bbox_to_anchor=(0, 1), fontsize=8)
    return figure


def saliency(labels: list[str], attention: list[list[list[float]]], pictures: list[Tiles]) -> Figure:
    figure = Figure((7, 2.0 * len(attention)), layout="constrained")
    rows = figure.subplots(2 * len(attention), height_ratios=[1, 1.1] * len(attention)).reshape(-1, 2)
    for (top, below), label, weights, tiles in zip(rows, labels, attention, pictures, strict=False):
        shares = np.array(weights).T[:, :: thumbnails.stride(len(weights))]  # the frames that have thumbnails
        top.set_title(_short(label, 60), loc="left")
        top.set_axis_off()
        if tiles:
            top.imshow(np.hstack(tiles), aspect="auto" if len(tiles) > 7 else None, interpolation="none")
        image = below.imshow(shares, cmap="Blues", aspect="auto", interpolation="none")
        numbers = range(0, len(shares), math.ceil(len(shares) / 5))
        below.set_yticks(numbers, [f"q{n + 1}" for n in numbers])
        below.set_xticks([])
        figure.colorbar(image, ax=below, aspect=6, pad=0.01)
    return figure


def training_curves(histories: dict[str, dict[str, Any]]) -> Figure:
    columns = min(3, len(histories))
    rows = math.ceil(len(histories) / columns)
    figure = Figure((7, 0.3 + 1.8 * rows), layout="constrained")
    for number, (name, history) in enumerate(histories.items()):
        axes = figure.add_subplot(rows, columns, number + 1)
        accuracy = {point["step"]: point["accuracy"] for point in history["curve"]}
        axes.plot(list(accuracy), list(accuracy.values()), color=BLUE, marker=".")
        axes.scatter(history["chosen_step"], accuracy[history["chosen_step"]], color=ORANGE, zorder=3)
        axes.set(title=f"{_short(name, 30)}\nchosen: step {history['chosen_step']}", xlabel="step")
        if number % columns == 0:
            axes.set_ylabel("validation (%)")
    return figure


def external_matches(queries: list[dict[str, Any]], shown: list[Tiles], matched: list[list[Tiles]]) -> Figure:
    figure = Figure((7, 1.6 * len(queries)), layout="constrained")
    for number, (query, tiles, others) in enumerate(zip(queries, shown, matched, strict=True)):
        _tile(
            figure.add_subplot(len(queries), 4, 4 * number + 1),
            tiles,
            f"query\n{_short(query['label'])}",
            colour=ORANGE,
        )
        for rank, (match, other) in enumerate(zip(query["matches"], others, strict=True)):
            axes = figure.add_subplot(len(queries), 4, 4 * number + 2 + rank)
            _tile(axes, other, f"weight {match['weight']:.2f}\n{_short(match['label'])}")
    return figure


def _tile(axes: Axes, tiles: Tiles, caption: str, title: str = "", colour: str = "black") -> None:
    axes.imshow(_most_typical(tiles) if tiles else np.full((1, 1, 3), 0.9), interpolation="none")
    axes.set(xticks=[], yticks=[], title=title)
    axes.set_xlabel(caption, color=colour, fontsize=8)
    axes.spines[:].set_visible(False)


def _most_typical(tiles: Tiles) -> np.ndarray:
    median = np.median(tiles, axis=0)
    return min(tiles, key=lambda tile: np.abs(tile - median).mean())


def _short(name: str, width: int = 20) -> str:
    return name if len(name) <= width else f"{name[: width - 1]}…"
