"""The sections of benchmarks.labelling_accuracy that measure how well the method knows its own limits."""

from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.labelling_draws import Draw
from benchmarks.labelling_study import CELLS, SETS, SHOTS, Study, accuracy, heading, row, two_sets
from pipeline.labelling.examples import Clip


def strangers(study: Study) -> None:
    lab, random = study.lab, np.random.default_rng(0)
    heading("Five classes", *(f"{name}: {what}" for name in SETS for what in ("right", "refused")))
    for shots, share in ((3, 0.5), (3, 0.1), (3, 0), (1, 0.5), (1, 0)):
        figures: list[float | str] = []
        closed: list[float | str] = []
        for clips in study.sets:
            given, truth = [], []
            for draw in lab.draws(clips, shots, 5):
                others = [
                    clips[n] for n in random.permutation(len(clips)) if clips[n].label not in draw.classes
                ]
                mixed = Draw(draw.examples, draw.pile + others[: round(len(draw.pile) * share / (1 - share))])
                given += lab.labels(mixed).tolist()
                truth += mixed.truth.tolist()
            right, strange = 100 * (np.array(given) == truth), np.array(truth) == ""
            figures += [right[~strange].mean(), right[strange].mean() if share else ""]
            closed += (
                [] if share else [accuracy(lab.draws(clips, shots, 5), partial(lab.labels, closed=True)), ""]
            )
        row(f"{shots} a class, {share:.0%} strangers", figures)
        if closed:
            row("The same, `--closed`", closed)
    alone = []
    for clips in study.sets:
        draws = [Draw(d.examples, [c for c in clips if c not in d.examples]) for d in lab.draws(clips, 3, 5)]
        right = np.concatenate([lab.one_by_one(draw) == draw.truth for draw in draws])
        strange = np.concatenate([draw.truth == "" for draw in draws])
        alone += [100 * right[~strange].mean(), 100 * right[strange].mean()]
    row("3 a class, each clip alone", alone)
    heading("One class of three examples", *SETS)
    precisions = [[_precision(study, draw, clips) for draw in lab.draws(clips, 3, 1)] for clips in study.sets]
    row("Its other clips that rank first", [100 * float(np.mean(found)) for found in precisions])


def _precision(study: Study, draw: Draw, clips: list[Clip]) -> float:
    pile = [clip for clip in clips if clip.label not in draw.classes] + draw.pile
    ranked = np.argsort(-study.lab.judge(Draw(draw.examples, pile)).verdicts.known, kind="stable")
    return float(np.mean([pile[n].label in draw.classes for n in ranked[: len(draw.pile)]]))


def calibration(study: Study) -> None:
    curves = {}
    for cell, (clips, shots) in zip(CELLS, product(study.sets, SHOTS), strict=True):
        pairs = [
            (said.confidence, said.label == truth)
            for draw in study.lab.draws(clips, shots)
            for said, truth in zip(study.lab.judge(draw).predictions, draw.truth, strict=True)
        ]
        sure, right = np.array(pairs, float).T
        bins = np.minimum(sure * 10, 9).astype(int)
        curves[cell] = np.array([np.bincount(bins, weights, 10) for weights in (sure, right, None)])
    heading("", *CELLS)
    row("Expected calibration error", (f"{abs(s - r).sum() / n.sum():.3f}" for s, r, n in curves.values()))
    if study.picture:
        draw_reliability(curves, study.picture)


def estimates(study: Study) -> None:
    lab = study.lab
    heading("Examples a class", *(f"{name}: {what}" for name in SETS for what in ("said", "true", "inside")))
    for shots in (2, 3, 5):
        figures = []
        for clips in study.sets:
            found = []
            for draw in lab.draws(clips, shots):
                said, right = (
                    lab.judge(draw).verdicts.estimate(),
                    lab.closed(draw, pile=False) == draw.truth,
                )
                true = np.mean([right[draw.truth == name].mean() for name in draw.classes])
                assert said
                found.append([said.accuracy, true, said.low, said.high])
            estimated, truths, low, high = 100 * np.array(found).T
            truth = truths.mean()  # one draw's pile is too small to give it
            figures += [estimated.mean(), truth, 100 * np.mean((low <= truth) & (truth <= high))]
        row(str(shots), figures)
    third = {clip.id: clip.seconds / 3 for clip in study.clips}
    cuts = [
        item._replace(
            id=f"{item.id}#{n}", span=(round(third[item.id] * n, 2), round(third[item.id] * (n + 1), 2))
        )
        for item in {item.label: item for item in reversed(study.actions.items)}.values()
        for n in range(3)
    ]
    for name, clips in zip(SETS, two_sets(lab.clips(replace(study.actions, items=cuts))), strict=True):
        head = lab.head(Draw(clips, []))  # which is told no groups
        print(f"\n{name}, a clip of each class, in thirds: {sum(map(len, head.copies))} of {len(clips)}")


def asking(study: Study) -> None:
    lab, random = study.lab, np.random.default_rng(0)
    heading("Errors in the pile", "At first", "After 20 answers in Review's order", "In random order")
    for name, clips in zip(SETS, study.sets, strict=True):
        errors = []
        for draw in lab.draws(clips, 1):
            asked: list[Clip] = []
            for _ in range(20):
                rest = [clip for clip in draw.pile if clip not in asked]
                asked.append(rest[lab.judge(Draw(draw.examples, rest), asked).verdicts.asking_order()[0]])
            by_chance = [draw.pile[n] for n in random.permutation(len(draw.pile))[:20]]
            ends = [
                Draw(draw.examples + a, [c for c in draw.pile if c not in a]) for a in ([], asked, by_chance)
            ]
            errors.append([np.sum(lab.labels(end) != end.truth) for end in ends])
        row(name, np.mean(errors, 0))


def draw_reliability(curves: dict[str, np.ndarray], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((4.6, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.7", linewidth=1)
    for number, (cell, (sure, right, count)) in enumerate(curves.items()):
        full = count >= 20
        style: dict[str, Any] = {
            "color": f"C{number // 2}",
            "linestyle": "-" if number % 2 else ":",
            "marker": "o",
            "markersize": 4,
        }
        axes.plot(sure[full] / count[full], right[full] / count[full], label=f"{cell} a class", **style)
    axes.set(xlabel="Confidence", ylabel="Share labelled rightly", xlim=(0.2, 1.01), ylim=(0.2, 1.01))
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=100)
