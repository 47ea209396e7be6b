"""Time and weigh whole commands, and print a row for each comparison."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

ROOT = Path(__file__).parent.parent


class Cost(NamedTuple):
    seconds: float
    peak_gb: float  # of the process and its children together


def run(*command: object) -> Cost:
    peak, start = 0, time.perf_counter()
    with (
        tempfile.TemporaryDirectory() as elsewhere,
        tempfile.TemporaryFile() as output,
    ):  # away from any luigi.cfg
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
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


def task(name: str, workdir: Path, *flags: object) -> Cost:
    return run(
        Path(sys.executable).with_name("luigi"), "--module", "tasks", name, "--workdir", workdir, *flags
    )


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


def show(work: str, ours: str, baseline: str, result: str, target: str = "", met: bool | None = None) -> None:
    verdict = "" if met is None else " (met)" if met else " (missed)"
    print(f"| {work} | {ours} | {baseline} | {result} | {target}{verdict} |", flush=True)


def show_speedup(work: str, ours: float, baseline: float, name: str, target: float | None = None) -> None:
    ratio = baseline / ours
    goal = (f"≥ {target:g}×", ratio >= target) if target else ("", None)
    show(work, f"{ours:.3g} s", f"{name}: {baseline:.3g} s", f"{ratio:.2f}×", *goal)
