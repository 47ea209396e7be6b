"""Episodes and whole tables, on generated features of Kinetics-100's size."""

from functools import partial
from pathlib import Path

from benchmarks import easyfsl_loop
from benchmarks.measuring import ROOT, module, run, seconds, show, show_speedup, task
from benchmarks.synthetic import build_cache
from models.episodic import EpisodicMethod
from pipeline.evaluation.checkpoints import build
from pipeline.evaluation.clips import Clips
from pipeline.evaluation.evaluator import embed_clips, is_correct
from pipeline.evaluation.sampling import shared_episodes
from pipeline.evaluation.specs import Catalogue

EPISODES = easyfsl_loop.EPISODES


def episodes(_data: Path, scratch: Path) -> None:
    """From features in memory to an accuracy: sampling, embedding and scoring, with nothing carried over."""
    _, work = build_cache(scratch, 100)
    large = easyfsl_loop.load_test_part(str(work))
    for part in (large.subset(range(0, len(large), 10)), large):
        peer = seconds(partial(easyfsl_loop.accuracy, part, 5))
        for name, target in (("protonet", 40), ("nearest-pretrain", 40), ("cmn", 2)):
            spec = Catalogue().spec(name)
            ours = seconds(
                partial(_accuracy, build(spec.entry.target, part.dim, spec.settings, 0, "cpu"), part), 3
            )
            label = f"20,000 5-shot episodes of `{name}`, {len(part):,} videos"
            show_speedup(label, ours, peer, "easyfsl", target if part is large else None)
    ours = task("EvaluateAll", work, "--models", "protonet").seconds
    show_speedup(
        "`EvaluateAll --models protonet`, 1 to 5 shots, with its report",
        ours,
        module("easyfsl_loop", work).seconds,
        "easyfsl script",
    )


def tables(_data: Path, scratch: Path) -> None:
    videos, work = build_cache(scratch, 100)
    first = task("EvaluateAll", work, "--tables", "main,memory-size,descriptors,ways")
    minutes = first.seconds / 60
    show(
        "The CMN paper's cached tables, 10,000 videos",
        f"{minutes:.1f} min",
        "",
        "",
        "≤ 45 min",
        minutes <= 45,
    )
    second = task(
        "EvaluateAll", work, "--tables", "abstraction,abstraction-matching,abstraction-labels,memories"
    )
    show(
        "Then the second paper's tables",
        f"{second.seconds / 60:.1f} min",
        "",
        "",
        "≤ 30 min",
        second.seconds <= 1800,
    )
    rest = task("EvaluateAll", work)
    minutes, peak = (
        sum(cost.seconds for cost in (first, second, rest)) / 60,
        max(cost.peak_gb for cost in (first, second, rest)),
    )
    show(
        "Everything: those two runs and a bare `EvaluateAll`",
        f"{minutes:.1f} min",
        "",
        "",
        "≤ 90 min",
        minutes <= 90,
    )
    show("Their peak memory", f"{peak:.2f} GB", "", "", "≤ 4 GB", peak <= 4)
    idle = seconds(partial(task, "EvaluateAll", work), 3)
    show("`EvaluateAll` with nothing to do", f"{idle:.1f} s", "", "", "≤ 3 s", idle <= 3)
    idle = seconds(partial(run, "make", "-C", ROOT, "features", f"VIDEOS={videos}", f"WORKDIR={work}"), 3)
    show("`make features VIDEOS=…` with nothing to do", f"{idle:.1f} s", "", "", "≤ 3 s", idle <= 3)


def scaling(_data: Path, scratch: Path) -> None:
    flags = ("--tables", "main", "--models", "nearest-pretrain,cmn-untrained")
    small, large = (task("EvaluateAll", build_cache(scratch / str(n), n)[1], *flags) for n in (40, 400))
    for what, unit, before, after in zip(("time", "memory"), ("s", "GB"), small, large, strict=True):
        name = f"Stage 2 {what}, 40,000 videos (Nearest-pretrain and untrained CMN)"
        show(
            name,
            f"{after:.3g} {unit}",
            f"4,000 videos: {before:.3g} {unit}",
            f"{after / before:.1f}×",
            "≤ 10×",
            after <= 10 * before,
        )


def _accuracy(method: EpisodicMethod, part: Clips) -> float:
    drawn = shared_episodes(part.sizes, "test", 5, 5, EPISODES, 0)
    return is_correct(method, embed_clips(method, part, "cpu", EPISODES), drawn, "cpu").mean()
