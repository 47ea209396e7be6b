"""python -m benchmarks.labelling_accuracy --data DIR --workdir DIR: every figure of docs/method.md."""

import argparse
import string
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.labelling_draws import Draw, Lab, logistic_regression, with_streams, with_useless_stream
from pipeline.data.examples import read_examples, read_pile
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

    def defaults(self) -> None:
        lab, random = self.lab, np.random.default_rng(0)

        def swapped(names: list[str]) -> list[str]:
            a, b = random.choice(names, 2, replace=False)
            return [{a: b, b: a}.get(name, name) for name in names]

        heading("", *CELLS)
        row("Defaults", ours := self.cells(lab.labels))
        row("Classes named a, b, c", self.cells(lab.labels, names=lambda c: string.ascii_lowercase[: len(c)]))
        row("Names shuffled", self.cells(lab.labels, names=lambda c: random.permutation(c).tolist()))
        row("Two names swapped", self.cells(lab.labels, names=swapped))
        row("Each clip labelled alone", self.cells(lab.one_by_one))
        cropped = lab.clips(self.actions, backbone=self.video, framing="crop")
        tries = [
            self.cells(partial(logistic_regression, stream=self.video, scaling=scaling, strength=c), clips)
            for clips in (cropped, self.clips)
            for scaling, c in (("unit", 1), ("unit", 100), ("unit", 10_000), ("standard", 1))
        ]
        row("X-CLIP and logistic regression", theirs := np.max(tries, 0))
        errors = 100 - np.array([ours, theirs]).reshape(2, len(SETS), len(SHOTS)).mean(1)
        print(f"\nOur errors over theirs, at {SHOTS} examples: {(errors[0] / errors[1]).round(2)}")

    def parts(self) -> None:
        lab, plain = self.lab, partial(self.lab.closed, names=False, pile=False)
        heading("`--closed`", *CELLS)
        row(
            "ResNet-50",
            self.cells(plain, lab.clips(self.actions, backbone="resnet50", framing="crop", frames=10)),
        )
        row(
            "X-CLIP, centre crop",
            self.cells(plain, lab.clips(self.actions, backbone=self.video, framing="crop")),
        )
        row("X-CLIP", self.cells(plain, with_streams(self.clips, [self.video])))
        row("Motion", self.cells(plain, with_streams(self.clips, ["motion"])))
        row("X-CLIP and motion", self.cells(plain))
        row("+ names", self.cells(partial(lab.closed, pile=False)))
        row("+ the pile", self.cells(partial(lab.closed, names=False)))
        row("+ names and the pile", self.cells(lab.closed))
        row(
            "+ those and a useless stream",
            self.cells(lab.closed, with_useless_stream(self.clips, self.video, self.clips)),
        )
        row(
            "A third of the classes by name alone",
            self.cells(lambda d: lab.closed(d, by_name=d.classes[::3])),
        )
        row("Names alone", self.cells(lambda draw: lab.closed(draw, by_name=draw.classes)))

    def uneven(self) -> None:
        lab = self.lab
        heading("`--closed`", *SETS)
        lopsided: list[list[Draw]] = [[], []]
        for found, clips in zip(lopsided, self.sets, strict=True):
            for draw in lab.draws(clips, 1):
                common = max((clip.label for clip in draw.examples), key=list(draw.truth).count)
                many = [clip for clip in draw.pile if clip.label == common]
                rare = [clip for clip in draw.pile if clip.label != common]
                found.append(
                    Draw(
                        draw.examples,
                        many + rare[:: len(rare) // round(len(many) / 9)][: round(len(many) / 9)],
                    )
                )
        for pile in (False, True):
            title = f"A pile that is nine tenths one class, {'used' if pile else 'unused'}"
            row(title, [accuracy(draws, partial(lab.closed, pile=pile)) for draws in lopsided])
        for others in (1, 5):
            figures = []
            for clips in self.sets:
                draws = lab.draws(clips, [1] + [others] * (len({clip.label for clip in clips}) - 1))
                own = (Draw(d.examples, [c for c in d.pile if c.label == d.examples[0].label]) for d in draws)
                figures.append(accuracy(own, partial(lab.closed, names=False, pile=False)))
            row(f"A class of one example found, among classes of {others}", figures)

    def strangers(self) -> None:
        lab, random = self.lab, np.random.default_rng(0)
        heading("Five classes", *(f"{name}: {what}" for name in SETS for what in ("right", "refused")))
        for shots, share in ((3, 0.5), (3, 0.1), (3, 0), (1, 0.5), (1, 0)):
            figures, closed = [], []
            for clips in self.sets:
                given, truth = [], []
                for draw in lab.draws(clips, shots, 5):
                    others = [
                        clips[n] for n in random.permutation(len(clips)) if clips[n].label not in draw.classes
                    ]
                    mixed = Draw(
                        draw.examples, draw.pile + others[: round(len(draw.pile) * share / (1 - share))]
                    )
                    given += lab.labels(mixed).tolist()
                    truth += mixed.truth.tolist()
                right, strange = 100 * (np.array(given) == truth), np.array(truth) == ""
                figures += [right[~strange].mean(), right[strange].mean() if share else ""]
                closed += (
                    []
                    if share
                    else [accuracy(lab.draws(clips, shots, 5), partial(lab.labels, closed=True)), ""]
                )
            row(f"{shots} a class, {share:.0%} strangers", figures)
            if closed:
                row("The same, `--closed`", closed)
        heading("One class of three examples", *SETS)
        precisions = [
            [self._precision(draw, clips) for draw in lab.draws(clips, 3, 1)] for clips in self.sets
        ]
        row("Its other clips that rank first", [100 * float(np.mean(found)) for found in precisions])

    def _precision(self, draw: Draw, clips: list[Clip]) -> float:
        pile = [clip for clip in clips if clip.label not in draw.classes] + draw.pile
        ranked = np.argsort(-self.lab.judge(Draw(draw.examples, pile)).verdicts.known, kind="stable")
        return float(np.mean([pile[n].label in draw.classes for n in ranked[: len(draw.pile)]]))

    def calibration(self) -> None:
        curves = {}
        for cell, (clips, shots) in zip(CELLS, product(self.sets, SHOTS), strict=True):
            pairs = [
                (said.confidence, said.label == truth)
                for draw in self.lab.draws(clips, shots)
                for said, truth in zip(self.lab.judge(draw).predictions, draw.truth, strict=True)
            ]
            sure, right = np.array(pairs, float).T
            bins = np.minimum(sure * 10, 9).astype(int)
            curves[cell] = np.array([np.bincount(bins, weights, 10) for weights in (sure, right, None)])
        heading("", *CELLS)
        row(
            "Expected calibration error", (f"{abs(s - r).sum() / n.sum():.3f}" for s, r, n in curves.values())
        )
        if self.picture:
            draw_reliability(curves, self.picture)

    def estimates(self) -> None:
        lab = self.lab
        heading(
            "Examples a class", *(f"{name}: {what}" for name in SETS for what in ("said", "true", "inside"))
        )
        for shots in (2, 3, 5):
            figures = []
            for clips in self.sets:
                found = []
                for draw in lab.draws(clips, shots):
                    said, right = (
                        lab.judge(draw).verdicts.estimate(),
                        lab.closed(draw, pile=False) == draw.truth,
                    )
                    true = np.mean([right[draw.truth == name].mean() for name in draw.classes])
                    assert said
                    found.append([said.accuracy, true, said.low <= true <= said.high])
                figures += (100 * np.mean(found, 0)).tolist()
            row(str(shots), figures)
        third = {clip.id: clip.seconds / 3 for clip in self.clips}
        cuts = [
            item._replace(
                id=f"{item.id}#{n}", span=(round(third[item.id] * n, 2), round(third[item.id] * (n + 1), 2))
            )
            for item in {item.label: item for item in reversed(self.actions.items)}.values()
            for n in range(3)
        ]
        for name, clips in zip(SETS, two_sets(lab.clips(replace(self.actions, items=cuts))), strict=True):
            head = lab.head(Draw(clips, []))  # which is told no groups
            print(f"\n{name}, a clip of each class, in thirds: {sum(map(len, head.copies))} of {len(clips)}")

    def asking(self) -> None:
        lab, random = self.lab, np.random.default_rng(0)
        heading("Errors in the pile", "At first", "After 20 answers in Review's order", "In random order")
        for name, clips in zip(SETS, self.sets, strict=True):
            errors = []
            for draw in lab.draws(clips, 1):
                asked: list[Clip] = []
                for _ in range(20):
                    rest = [clip for clip in draw.pile if clip not in asked]
                    asked.append(rest[lab.judge(Draw(draw.examples, rest), asked).verdicts.asking_order()[0]])
                by_chance = [draw.pile[n] for n in random.permutation(len(draw.pile))[:20]]
                ends = [
                    Draw(draw.examples + a, [c for c in draw.pile if c not in a])
                    for a in ([], asked, by_chance)
                ]
                errors.append([np.sum(lab.labels(end) != end.truth) for end in ends])
            row(name, np.mean(errors, 0))

    def elsewhere(self) -> None:
        lab, root = self.lab, self.lab.space.root
        heading("", "Right")
        for place in ("centre", "side"):
            folder = self.data / "reported" / "crop" / place
            pile = [replace(c, label=c.id.split("_")[0]) for c in lab.clips(read_pile(folder / "new", root))]
            draw = Draw(lab.clips(read_examples(folder / "examples", root)), pile)
            row(
                f"A small picture at the {place}",
                [f"{np.sum(lab.labels(draw) == draw.truth)} of {len(pile)}"],
            )
        events = read_examples(self.data / "falls" / "events.csv", root)
        kept = [item for item in events.items if item.label in ("fall", "sitting", "standing", "walking")]
        spans = lab.clips(replace(events, items=[i for i in kept if i.span and i.span[1] - i.span[0] >= 1]))
        people = [
            Draw([c for c in spans if c.group != person], [c for c in spans if c.group == person])
            for person in sorted({clip.group for clip in spans})
        ]
        ways: dict[str, Labeller] = {
            "defaults": lab.labels,
            "`--closed`": partial(lab.labels, closed=True),
            "X-CLIP and logistic regression": partial(
                logistic_regression, stream=self.video, scaling="unit", strength=100
            ),
        }
        for title, label in ways.items():
            right = sum(np.sum(label(draw) == draw.truth) for draw in people)
            row(f"Falls, each person held out: {title}", [f"{right} of {len(spans)}"])


def draw_reliability(curves: dict[str, np.ndarray], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((4.6, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.7", linewidth=1)
    for number, (cell, (sure, right, count)) in enumerate(curves.items()):
        full = count >= 20
        style = {
            "color": f"C{number // 2}",
            "linestyle": "-" if number % 2 else ":",
            "marker": "o",
            "markersize": 4,
        }
        axes.plot(sure[full] / count[full], right[full] / count[full], label=f"{cell} a class", **style)
    axes.set(xlabel="Confidence", ylabel="Share labelled rightly", xlim=(0.2, 1.01), ylim=(0.2, 1.01))
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=100)


def main(
    sections: Sequence[str] = (
        "defaults",
        "parts",
        "uneven",
        "strangers",
        "calibration",
        "estimates",
        "asking",
        "elsewhere",
    ),
) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)}; all by default")
    parser.add_argument("--data", type=Path, required=True, help="holds actions/, falls/ and reported/crop/")
    parser.add_argument("--workdir", type=Path, required=True, help="keeps the features between runs")
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--picture", type=Path, help="where to draw the reliability curve")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(sections):
        parser.error(f"unknown section {unknown.pop()}; choose from {', '.join(sections)}")
    warnings.filterwarnings("ignore", "The number of unique classes")  # scikit-learn, at one example a class
    study = Study(arguments.data.resolve(), Lab(arguments.workdir, arguments.draws), arguments.picture)
    for name in arguments.sections or sections:
        getattr(study, name)()


if __name__ == "__main__":
    main()
