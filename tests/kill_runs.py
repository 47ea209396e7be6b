"""Kill a run at random moments across both stages, and compare the end with an undisturbed run.

python -m tests.kill_runs [KILLS]
"""

import random
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from features import FeatureCache
from tests.running import QUICK, SMALL, is_gone, luigi, make_videos, start, wait_for


def progress(work):
    patterns = ("backbones/*/[!.]*", "features/*/*.h5", "trained/*/*.json", "scores/*.json", "results/[!.]*")
    return sum(len(list(work.glob(pattern))) for pattern in patterns)


def kill_and_compare(folder, kills, *flags):
    videos = make_videos(folder / "videos", [f"class {n}" for n in range(15)])
    flags = ["--videos", videos, *SMALL, *QUICK, "--checkpoint-seconds", 0, *flags]
    calm, troubled, rng = folder / "calm", folder / "troubled", random.Random(0)
    luigi("EvaluateAll", calm, *flags)
    stages = []
    for kill in range(kills):  # one moment in each equal stretch of the run's files
        milestone = (kill + rng.random()) / kills * progress(calm)
        process = start("EvaluateAll", troubled, *flags)
        wait_for(lambda: progress(troubled) >= milestone - 1 or process.poll() is not None)  # noqa: B023
        time.sleep(rng.uniform(0, 0.1))
        if process.poll() is not None:
            assert process.returncode == 0, process.stderr.read()
            continue
        with suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            process.kill()
            process.communicate()
            wait_for(lambda: all(map(is_gone, family)), seconds=10)  # noqa: B023
            stages.append(2 if (troubled / "current.json").exists() else 1)
    luigi("EvaluateAll", troubled, *flags)

    assert not [*troubled.rglob("*.partial"), *troubled.rglob("checkpoint*")]
    ours, theirs = FeatureCache.open(troubled), FeatureCache.open(calm)
    assert list(ours) == list(theirs) and all(np.array_equal(ours[video], theirs[video]) for video in ours)
    assert (troubled / "results/results.csv").read_text() == (calm / "results/results.csv").read_text()
    for model in calm.glob("trained/*/model.safetensors"):
        assert model.read_bytes() == (troubled / model.relative_to(calm)).read_bytes()
    return stages


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        killed = kill_and_compare(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 30, "--shard-size", 2)
    print(f"Killed {killed.count(1)} times in stage 1 and {killed.count(2)} in stage 2, to the same end.")
