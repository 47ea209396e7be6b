"""Classify and Locate, as whole commands at their defaults."""

import shutil
import statistics
import subprocess
from pathlib import Path

import av

from benchmarks.extraction import distinct_copies
from benchmarks.measuring import module, show, show_speedup, task
from benchmarks.synthetic import fill_like
from models.head.defaults import FEATURES
from pipeline.caching.selection import plain_dataset
from pipeline.caching.settings import Extraction
from pipeline.data.examples import read_examples, read_pile
from pipeline.runtime.settings import Machine, resolve
from pipeline.runtime.workspace import Workspace


def classify(data: Path, scratch: Path) -> None:
    """In a new work folder, on a machine that has run the command before."""
    clips = sorted(data.glob("kinetics/*/*.mp4"))
    examples = distinct_copies(clips, 10, scratch / "examples")
    pile = distinct_copies(clips, 190, scratch / "pile", first=10)
    task("Classify", scratch / "first", "--examples", examples, "--unlabelled", clips[0])
    ours = task("Classify", scratch / "work", "--examples", examples, "--unlabelled", pile).seconds
    plain = module("plain_xclip", examples, pile).seconds
    show_speedup("`classify`, 200 Kinetics clips", ours, plain, "plain X-CLIP script")


def classify_again(data: Path, scratch: Path) -> None:
    examples, spare = _examples(data, scratch)
    pile = distinct_copies([data / "numbered/three-frames.mp4"], 2000, scratch / "pile")
    space, extraction = Workspace(Machine(scratch / "work")), resolve(Extraction, FEATURES)
    real = plain_dataset(space, read_examples(examples), extraction, "video")
    real.run_with_needs()
    fill_like(plain_dataset(space, read_pile(pile), extraction, "video"), real)
    flags = ("--examples", examples, "--unlabelled", pile)
    task("Classify", space.root, *flags)
    again = _with_new_examples("Classify", space.root, flags, spare)
    show("`classify` again with one more example, 2,000 cached clips", again)


def locate(data: Path, scratch: Path) -> None:
    _locate(data, scratch, minutes=5)


def locate_hour(data: Path, scratch: Path) -> None:
    _locate(data, scratch, minutes=60)


def _locate(data: Path, scratch: Path, minutes: int) -> None:
    examples, spare = _examples(data, scratch)
    clip, recording = next(filter(_is_720p, sorted(data.glob("kinetics/*/*.mp4")))), scratch / "long.mp4"
    loop = ["-stream_loop", "-1", "-i", str(clip), "-t", str(60 * minutes), "-an", "-c", "copy"]
    subprocess.run(["ffmpeg", "-v", "error", *loop, recording], check=True)
    task("Locate", scratch / "work", "--examples", examples, "--unlabelled", clip)  # caches the examples
    flags = ("--examples", examples, "--unlabelled", recording, "--csv", scratch / "events.csv")
    cost = task("Locate", scratch / "work", *flags)
    speed = f"{60 * minutes / cost.seconds:.1f}× real time"
    show(f"`locate`, {minutes} minutes of 720p", f"{cost.seconds:.0f} s, {cost.peak_gb:.2f} GB", "", speed)
    show("The same again, with a new example", _with_new_examples("Locate", scratch / "work", flags, spare))


def _with_new_examples(name: str, work: Path, flags: tuple, spare: Path) -> str:
    """The median of five runs, each with one more copy of `spare` in the folder of `--examples`."""
    times = []
    for number in range(5):
        distinct_copies([spare], 1, flags[flags.index("--examples") + 1], first=number)
        times.append(task(name, work, *flags).seconds)
    return f"{statistics.median(times):.2g} s"


def _examples(data: Path, scratch: Path) -> tuple[Path, Path]:
    """Three clips of each of five UCF101 classes, and one more clip."""
    for folder in sorted(data.glob("actions/[A-Z]*"))[:5]:
        (scratch / "examples" / folder.name).mkdir(parents=True)
        *chosen, spare = sorted(folder.iterdir())[:4]
        for clip in chosen:
            shutil.copy(clip, scratch / "examples" / folder.name)
    return scratch / "examples", spare


def _is_720p(clip: Path) -> bool:
    with av.open(clip) as container:
        return container.streams.video[0].codec_context.height == 720
