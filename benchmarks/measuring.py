"""Time and weigh whole commands, and print a row for each comparison."""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

ROOT = Path(__file__).parent.parent
FIRST_RELEASE = "a63699a"


class Cost(NamedTuple):
    seconds: float
    peak_gb: float  # of the process and its children together


def run(*command: object, code: Path = ROOT) -> Cost:
    peak, start = 0, time.perf_counter()
    with (
        tempfile.TemporaryDirectory() as elsewhere,
        tempfile.TemporaryFile() as output,
    ):  # away from any luigi.cfg
        environment = os.environ | {"PYTHONPATH": str(code)}
        process = psutil.Popen(
            list(map(str, command)), stdout=output, stderr=output, cwd=elsewhere, env=environment
        )
        while True:
            with suppress(psutil.NoSuchProcess):
                peak = max(
                    peak, sum(member.memory_info().rss for member in [process, *process.children(True)])
                )
            with suppress(psutil.TimeoutExpired):
                status = process.wait(0.2)
                break
        if status:
            output.seek(0)
            raise subprocess.SubprocessError(output.read()[-2000:].decode(errors="replace"))
    return Cost(time.perf_counter() - start, peak / 1e9)


def task(name: str, workdir: Path, *flags: object, code: Path = ROOT) -> Cost:
    """`code` is the checkout to run, with this environment's libraries."""
    luigi = Path(sys.executable).with_name("luigi")
    return run(luigi, "--module", "tasks", name, "--workdir", workdir, *flags, code=code)


def first_release(scratch: Path) -> Path:
    """A checkout of the first release, from this repository's history."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", FIRST_RELEASE], capture_output=True, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(scratch / FIRST_RELEASE)
    # It needs Luigi 3.8, which runs on Python 3.14 although its metadata says otherwise.
    flags = ("--no-deps", "--ignore-requires-python", "--target", scratch / FIRST_RELEASE)
    run(sys.executable, "-m", "pip", "install", *flags, "luigi==3.8.1")
    return scratch / FIRST_RELEASE


def module(name: str, *arguments: object) -> Cost:
    return run(sys.executable, "-m", f"benchmarks.{name}", *arguments)


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return sorted(times)[repeats // 2]


def show(work: str, ours: str, baseline: str = "", result: str = "") -> None:
    print(f"| {work} | {ours} | {baseline} | {result} |", flush=True)


def show_speedup(work: str, ours: float, baseline: float, name: str) -> None:
    show(work, _duration(ours), f"{name}: {_duration(baseline)}", f"{baseline / ours:.2f}×")


def _duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds < 100 else f"{seconds:,.0f} s"
