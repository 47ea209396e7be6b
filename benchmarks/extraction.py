"""Stage 1, whole command against whole command."""

import struct
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measuring import module, seconds, show, show_speedup, task
from features import FeatureCache
from pipeline.data.lists import find_lists, read_lists
from pipeline.data.settings import Source
from pipeline.data.splits import read_videos
from pipeline.runtime.settings import Machine

FLAGS = ("", "--precision fp32", "--decoder pyav", "--decoder pyav --precision int8")


def distinct_copies(clips: list[Path], count: int, folder: Path, first: int = 0) -> Path:
    """Each copy ends in its own padding box, or the cache would decode identical files once."""
    for number in range(first, first + count):
        clip = clips[number % len(clips)]
        copy = folder / clip.parent.name / f"{number}{clip.suffix}"
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(clip.read_bytes() + struct.pack(">I4sI", 12, b"free", number))
    return folder


def kinetics(data: Path, scratch: Path) -> None:
    """Each run has a new work folder, on a machine that has run the command before."""
    clips = sorted(data.glob("kinetics/*/*.mp4"))
    task("ExtractFeatures", scratch / "first", "--videos", one := distinct_copies(clips, 1, scratch / "one"))
    module("plain_recipe", one, scratch / "plain.h5")
    for count, variants in ((16, FLAGS[:1]), (128, FLAGS)):
        videos = distinct_copies(clips, count, scratch / f"clips-{count}")
        plain, caches = module("plain_recipe", videos, scratch / "plain.h5").seconds, []
        for number, flags in enumerate(variants):
            work = scratch / f"work-{count}-{number}"
            ours = task("ExtractFeatures", work, "--videos", videos, *flags.split()).seconds
            name = f"Extract {count} Kinetics clips, {f'`{flags}`' if flags else 'defaults'}"
            show_speedup(name, ours, plain, "plain recipe")
            caches.append(FeatureCache.open(work))
    default, exact, pyav, _ = caches
    same_times = all(np.array_equal(default.times(video), pyav.times(video)) for video in default)
    least, mean = cosines(default, pyav).min(), cosines(default, exact).mean()
    show(
        "Frames under `pyav`",
        "same times" if same_times else "other times",
        "decord",
        f"least cosine {least:.4f}",
    )
    show("The default's features", default.manifest.recipe.precision, "fp32", f"mean cosine {mean:.5f}")


def memory(data: Path, scratch: Path) -> None:
    work, clips = scratch / "work", [data / "numbered/three-frames.mp4"]
    task("ExtractFeatures", work, "--videos", distinct_copies(clips, 1, scratch / "first"))
    folders = [distinct_copies(clips, count, scratch / str(count), count) for count in (200, 2000)]
    small, large = (
        task("ExtractFeatures", work, "--videos", path, "--frames", 1).peak_gb for path in folders
    )
    show(
        "Extraction memory, 2,000 videos",
        f"{large:.2f} GB",
        f"200 videos: {small:.2f} GB",
        f"{large / small:.2f}×",
    )


def finding(data: Path, scratch: Path) -> None:
    """Kinetics-100's lists against a CVDF tree, and the same clips as imported features."""
    lists = data / "splits/kinetics100"
    names = [row.stem for row in read_lists(find_lists(lists))]
    for count in (10_000, 300_000):
        tree = scratch / str(count)
        (tree / "train").mkdir(parents=True)
        for name in [*names, *(f"{number:011d}_000000_000010" for number in range(count - len(names)))]:
            (tree / "train" / f"{name}.mp4").touch()
        ours = seconds(partial(read_videos, Source(tree, split=str(lists)), Machine(scratch / "work")), 3)
        walk = seconds(lambda: list(tree.rglob("*.mp4")), 3)  # noqa: B023
        show_speedup(f"Find and match Kinetics-100 among {count:,} files", ours, walk, "`rglob` alone")
    arrays, rng = scratch / "arrays", np.random.default_rng(0)
    arrays.mkdir()
    for name in names:
        np.save(arrays / f"{name}.npy", rng.random((10, 2048), np.float32))
    ours = task("ImportFeatures", scratch / "work", "--features", arrays, "--split", lists).seconds
    reading = seconds(lambda: [np.load(path).astype(np.float16) for path in arrays.iterdir()])
    show_speedup("`ImportFeatures`, 10,000 files", ours, reading, "reading them alone")


def cosines(one: FeatureCache, other: FeatureCache) -> np.ndarray:
    a, b = (np.concatenate(cache.read(list(one))).astype(np.float32) for cache in (one, other))
    return (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
