"""Run the product as users do, on small generated videos."""

import csv
import gc
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil

import tasks
from pipeline.data.demo import write_clip
from pipeline.runtime.settings import Machine
from pipeline.runtime.workspace import Workspace

LUIGI = [str(Path(sys.executable).with_name("luigi")), "--module", "tasks"]
SMALL = ["--frames", "2", "--image-size", "64"]
_BRIEF = {"steps": 4, "validate_every": 2, "batch_episodes": 2, "validation_episodes": 20}
BRIEF = {
    **{name: dict(_BRIEF) for name in ("cmn", "plain-cmn", "lstm-emb", "matching-net", "maml")},
    "trx": _BRIEF | {"width": 16, "max_episodes": 20, "sharpness": 1},
    "lstm-no-memory": {"max_episodes": 4, "validation_episodes": 2, "iterations": 2},
    "kv-memnn": {"steps": 2, "memory_samples": 2},
    "abstraction-memory": {"steps": 2, "hidden": 16, "slot_width": 16, "slots": 12, "reads": 2},
}
QUICK = ["--episodes", "200", "--draws", "2", "--settings", json.dumps(BRIEF)]
AWKWARD_NAMES = ["hurling (sport)", "a_b & 50%", "<b>", "=1+1", "$x^2$ {#1} ~ 跑"]


def command(task, workdir, *flags):
    return [*LUIGI, task, "--workdir", str(workdir), *map(str, flags)]


def luigi(task, workdir, *flags, fails=False, **options):
    """Runs beside the work folder, away from the project's luigi.cfg. Gives all that it printed."""
    result = subprocess.run(
        command(task, workdir, *flags),
        cwd=Path(workdir).parent,
        capture_output=True,
        text=True,
        timeout=600,
        **options,
    )
    output = result.stdout + result.stderr
    assert (result.returncode != 0) == fails, output
    assert "Traceback" not in output, output
    return output


def run(task, workdir, **flags):
    """The same in this process, which is far quicker. Raises the error that the command would print."""
    if task == "Prune":
        gc.collect()  # earlier jobs hold the work folder until they are collected
    command = getattr(tasks, task)(
        workdir=workdir, **{"run_name" if k == "run" else k: v for k, v in flags.items()}
    )
    job = command.plan(Workspace(command.resolved(Machine), read_only=command.read_only))
    job.run_with_needs()
    job.report()
    return job


def start(task, workdir, *flags):
    return psutil.Popen(
        command(task, workdir, *flags),
        cwd=Path(workdir).parent,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell ignores it
        text=True,
    )


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return value


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def make_clip(path, kind, number=0, noise=25):
    """A class is a coarse picture, and each of its clips a noisy copy."""
    picture = np.random.default_rng(kind).integers(256, size=(4, 4, 3))
    frames = picture + np.random.default_rng([kind, number, 1]).normal(0, noise, (4, 4, 4, 3))
    path.parent.mkdir(parents=True, exist_ok=True)
    write_clip(path, frames.clip(0, 255).astype(np.uint8).repeat(12, 1).repeat(12, 2))
    return path


def make_videos(folder, classes, each=7):
    for kind, name in enumerate(classes):
        for number in range(each):
            make_clip(
                folder / name / f"{number}.mp4", kind, number, noise=130
            )  # so that scores are not all 100
    return folder


def make_arrays(folder, classes=15, each=7, seed=0):
    """Features to import: the cheapest way to a work folder that stage 2 can use."""
    rng = np.random.default_rng(seed)
    for label, centre in enumerate(rng.standard_normal((classes, 16))):
        (folder / f"class {label}").mkdir(parents=True)
        for number in range(each):
            np.save(folder / f"class {label}/{number}.npy", centre + 2 * rng.standard_normal((3, 16)))
    return folder


def linked_copy(source, target):
    """Cheap, and safe because the product replaces files rather than editing them."""
    shutil.copytree(source, target, copy_function=os.link, ignore=shutil.ignore_patterns(".lock*"))
    return target


def read_csv(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def written(folder, pattern="*"):
    """Each file's inode, which changes whenever it is written again."""
    return {
        path: path.stat().st_ino
        for path in folder.rglob(pattern)
        if path.is_file() and ".lock" not in str(path)
    }
