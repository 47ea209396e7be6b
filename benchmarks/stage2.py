"""Episodes and whole tables, on generated features of Kinetics-100's size."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import easyfsl_loop
from benchmarks.easyfsl_loop import EPISODES, WAY
from benchmarks.measuring import FIRST_RELEASE, ROOT, first_release, module, seconds, show, show_speedup, task
from benchmarks.synthetic import write_arrays
from pipeline.evaluation.checkpoints import build
from pipeline.evaluation.clips import Clips
from pipeline.evaluation.evaluator import embed_clips, is_correct
from pipeline.evaluation.specs import Catalogue


def episodes(_data: Path, scratch: Path) -> None:
    """Equal work: ProtoNet, 5-way 5-shot, with five queries an episode on both sides."""
    work = _imported(scratch, 100)
    clips = easyfsl_loop.load_test_clips(str(work))
    spec = Catalogue().spec("protonet")
    ours = seconds(
        partial(_accuracy, build(spec.method.target, clips.dim, spec.settings, 0, "cpu"), clips), 3
    )
    peer = seconds(partial(easyfsl_loop.accuracy, clips, 5, EPISODES))
    show_speedup(f"{EPISODES:,} ProtoNet episodes of five queries, in memory", ours, peer, "easyfsl")
    ours = task("EvaluateAll", work, "--models", "protonet").seconds
    name = f"`evaluate-all --models protonet`: {EPISODES:,} queries at each of 1 to 5 shots, with its report"
    show_speedup(name, ours, module("easyfsl_loop", work).seconds, "easyfsl script")
    idle = seconds(partial(task, "EvaluateAll", work, "--models", "protonet"), 3)
    show("The same again, with nothing to do", f"{idle:.2g} s")


def sharing(_data: Path, scratch: Path) -> None:
    flags = ("--tables", "main", "--models", "plain-cmn", "--settings", '{"plain-cmn": {"steps": 40}}')
    alone, *pair = (_imported(scratch / str(number), 10) for number in range(3))
    one = task("EvaluateAll", alone, *flags).seconds
    with ThreadPoolExecutor(2) as threads:
        two = seconds(lambda: list(threads.map(lambda work: task("EvaluateAll", work, *flags), pair)))
    show("Two stage-2 runs at once", f"{two:.3g} s", f"one: {one:.3g} s", f"{two / one:.2f}× as long")


def demo(_data: Path, scratch: Path) -> None:
    earlier = task("EvaluateAll", scratch / "earlier", "--demo", code=first_release(scratch)).seconds
    show_speedup(
        "`make demo`", task("EvaluateAll", scratch / "work", "--demo").seconds, earlier, FIRST_RELEASE
    )


def tables(_data: Path, scratch: Path) -> None:
    code = first_release(scratch)
    earlier = task("EvaluateAll", _imported(scratch / "earlier", 100, code), code=code)
    ours = task("EvaluateAll", work := _imported(scratch, 100))
    show_speedup("Every table, from a cache of 10,000 videos", ours.seconds, earlier.seconds, FIRST_RELEASE)
    show("Its peak memory", f"{ours.peak_gb:.2f} GB", f"{FIRST_RELEASE}: {earlier.peak_gb:.2f} GB")
    show("The same again, with nothing to do", f"{seconds(partial(task, 'EvaluateAll', work), 3):.2g} s")


def scaling(_data: Path, scratch: Path) -> None:
    flags = ("--tables", "main", "--models", "nearest-pretrain,cmn-untrained")
    small, large = (task("EvaluateAll", _imported(scratch / str(n), n), *flags) for n in (40, 400))
    for what, unit, before, after in zip(("time", "memory"), ("s", "GB"), small, large, strict=True):
        name = f"Stage 2 {what}, 40,000 videos (Nearest-pretrain and untrained CMN)"
        show(
            name,
            f"{after:.3g} {unit}",
            f"4,000 videos: {before:.3g} {unit}",
            f"{after / before:.1f}× as much",
        )


def _imported(folder: Path, per_class: int, code: Path = ROOT) -> Path:
    task(
        "ImportFeatures", folder / "work", "--features", write_arrays(folder / "arrays", per_class), code=code
    )
    return folder / "work"


def _accuracy(method: Any, clips: Clips) -> float:
    drawn = clips.sampler.draw(WAY, 5, EPISODES, np.random.default_rng(0), queries=WAY)
    return is_correct(method, embed_clips(method, clips, "cpu", EPISODES), drawn, "cpu").mean()
