"""python -m benchmarks.labelling_accuracy --data DIR --workdir DIR: every figure of docs/method.md."""

import argparse
import string
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.labelling_doubt import asking, calibration, estimates, strangers
from benchmarks.labelling_draws import Draw, Lab, logistic_regression, with_streams, with_useless_stream
from benchmarks.labelling_study import CELLS, SETS, SHOTS, Labeller, Study, accuracy, heading, row
from pipeline.data.examples import read_examples, read_pile


def defaults(study: Study) -> None:
    lab, random = study.lab, np.random.default_rng(0)

    def swapped(names: list[str]) -> list[str]:
        a, b = random.choice(names, 2, replace=False)
        return [{a: b, b: a}.get(name, name) for name in names]

    heading("", *CELLS)
    row("Defaults", ours := study.cells(lab.labels))
    row("Classes named a, b, c", study.cells(lab.labels, names=lambda c: string.ascii_lowercase[: len(c)]))
    row("Names shuffled", study.cells(lab.labels, names=lambda c: random.permutation(c).tolist()))
    row("Two names swapped", study.cells(lab.labels, names=swapped))
    row("Each clip labelled alone", study.cells(lab.one_by_one))
    cropped = lab.clips(study.actions, backbone=study.video, framing="crop")
    tries = [
        study.cells(partial(logistic_regression, stream=study.video, scaling=scaling, strength=c), clips)
        for clips in (cropped, study.clips)
        for scaling, c in (("unit", 1), ("unit", 100), ("unit", 10_000), ("standard", 1))
    ]
    row("X-CLIP and logistic regression", theirs := np.max(tries, 0))
    errors = 100 - np.array([ours, theirs]).reshape(2, len(SETS), len(SHOTS)).mean(1)
    print(f"\nOur errors over theirs, at {SHOTS} examples: {(errors[0] / errors[1]).round(2)}")


def parts(study: Study) -> None:
    lab, plain = study.lab, partial(study.lab.closed, names=False, pile=False)
    heading("`--closed`", *CELLS)
    row(
        "ResNet-50",
        study.cells(plain, lab.clips(study.actions, backbone="resnet50", framing="crop", frames=10)),
    )
    row(
        "X-CLIP, centre crop",
        study.cells(plain, lab.clips(study.actions, backbone=study.video, framing="crop")),
    )
    row("X-CLIP", study.cells(plain, with_streams(study.clips, [study.video])))
    row("Motion", study.cells(plain, with_streams(study.clips, ["motion"])))
    row("X-CLIP and motion", study.cells(plain))
    row("+ names", study.cells(partial(lab.closed, pile=False)))
    row("+ the pile", study.cells(partial(lab.closed, names=False)))
    row("+ names and the pile", study.cells(lab.closed))
    row(
        "+ those and a useless stream",
        study.cells(lab.closed, with_useless_stream(study.clips, study.video, study.clips)),
    )
    row(
        "A third of the classes by name alone",
        study.cells(lambda d: lab.closed(d, by_name=d.classes[::3])),
    )
    row("Names alone", study.cells(lambda draw: lab.closed(draw, by_name=draw.classes)))


def uneven(study: Study) -> None:
    lab = study.lab
    heading("`--closed`", *SETS)
    lopsided: list[list[Draw]] = [[], []]
    for found, clips in zip(lopsided, study.sets, strict=True):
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
        for clips in study.sets:
            draws = lab.draws(clips, [1] + [others] * (len({clip.label for clip in clips}) - 1))
            own = (Draw(d.examples, [c for c in d.pile if c.label == d.examples[0].label]) for d in draws)
            figures.append(accuracy(own, partial(lab.closed, names=False, pile=False)))
        row(f"A class of one example found, among classes of {others}", figures)


def elsewhere(study: Study) -> None:
    lab, root = study.lab, study.lab.space.root
    heading("", "Right")
    for place in ("centre", "side"):
        folder = study.data / "reported" / "crop" / place
        pile = [replace(c, label=c.id.split("_")[0]) for c in lab.clips(read_pile(folder / "new", root))]
        draw = Draw(lab.clips(read_examples(folder / "examples", root)), pile)
        row(
            f"A small picture at the {place}",
            [f"{np.sum(lab.labels(draw) == draw.truth)} of {len(pile)}"],
        )
    events = read_examples(study.data / "falls" / "events.csv", root)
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
            logistic_regression, stream=study.video, scaling="unit", strength=100
        ),
    }
    for title, label in ways.items():
        right = sum(np.sum(label(draw) == draw.truth) for draw in people)
        row(f"Falls, each person held out: {title}", [f"{right} of {len(spans)}"])


SECTIONS = {
    f.__name__: f for f in (defaults, parts, uneven, strangers, calibration, estimates, asking, elsewhere)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; all by default")
    parser.add_argument("--data", type=Path, required=True, help="holds actions/, falls/ and reported/crop/")
    parser.add_argument("--workdir", type=Path, required=True, help="keeps the features between runs")
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--picture", type=Path, help="where to draw the reliability curve")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"unknown section {unknown.pop()}; choose from {', '.join(SECTIONS)}")
    warnings.filterwarnings("ignore", "The number of unique classes")  # scikit-learn, at one example a class
    study = Study(arguments.data.resolve(), Lab(arguments.workdir, arguments.draws), arguments.picture)
    for name in arguments.sections or SECTIONS:
        SECTIONS[name](study)


if __name__ == "__main__":
    main()
