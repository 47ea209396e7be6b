"""What the sections of benchmarks.labelling_accuracy share: the clips, and how a table is printed."""

from collections.abc import Callable, Iterable
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.labelling_draws import Draw, Lab
from pipeline.data.examples import read_examples
from pipeline.labelling.examples import Clip

Labeller = Callable[[Draw], np.ndarray]
SETS, SHOTS = ("UCF101", "Weizmann"), (1, 5)
CELLS = [f"{name}, {shots}" for name, shots in product(SETS, SHOTS)]


def two_sets(clips: list[Clip]) -> list[list[Clip]]:
    """UCF101 capitalises its classes, and Weizmann does not."""
    return [[clip for clip in clips if clip.label[0].isupper() == upper] for upper in (True, False)]


def heading(*columns: str) -> None:
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")


def row(title: str, figures: Iterable[float | str]) -> None:
    print(f"| {title} | {' | '.join(x if isinstance(x, str) else f'{x:.1f}' for x in figures)} |", flush=True)


def accuracy(draws: Iterable[Draw], label: Labeller) -> float:
    return 100 * float(np.mean([np.mean(label(draw) == draw.truth) for draw in draws]))


class Study:
    def __init__(self, data: Path, lab: Lab, picture: Path | None) -> None:
        self.data, self.lab, self.picture = data, lab, picture
        self.actions = read_examples(data / "actions", lab.space.root)
        self.clips = lab.clips(self.actions)
        self.sets, self.video = two_sets(self.clips), next(iter(self.clips[0].rows))

    def cells(
        self, label: Labeller, clips: list[Clip] | None = None, names: Callable | None = None
    ) -> list[float]:
        """`names` maps the classes to those that they go by."""
        found = []
        for own, shots in product(two_sets(clips or self.clips), SHOTS):
            draws = (d.renamed(names(d.classes)) if names else d for d in self.lab.draws(own, shots))
            found.append(accuracy(draws, label))
        return found
