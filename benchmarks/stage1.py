"""Extraction and Classify, whole command against whole command."""

import csv
import shutil
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measuring import module, seconds, show, show_speedup, task
from features import FeatureCache
from features.backbones.onnx_runtime import load_network
from pipeline.data.collection import Collection
from pipeline.data.folders import VIDEO_TYPES, find_files
from pipeline.data.listings import find_lists, read_lists
from pipeline.data.settings import Source
from pipeline.data.splits import collect
from pipeline.runtime.settings import Machine, resolve
from pipeline.runtime.workspace import Workspace

SMALL, LARGE = 16, 128


def distinct_copies(clips: list[Path], count: int, folder: Path, first: int = 0) -> Path:
    """Each copy ends in its own padding box, or the cache would decode identical files once."""
    for number in range(first, first + count):
        clip = clips[number % len(clips)]
        copy = folder / clip.parent.name / f"{number}{clip.suffix}"
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(clip.read_bytes() + struct.pack(">I4sI", 12, b"free", number))
    return folder


def kinetics(data: Path, scratch: Path) -> None:
    """Each run starts with an empty work folder, so it pays for the export and for calibration."""
    for count in (SMALL, LARGE):
        videos = distinct_copies(sorted(data.glob("kinetics/*/*.mp4")), count, scratch / f"clips-{count}")
        plain = module("plain_recipe", videos, scratch / "plain.h5").seconds
        caches = []
        for flags, target in (("", 1.4), ("--decoder pyav", 1.6), ("--decoder pyav --precision int8", 2.3)):
            work = scratch / f"work-{count}-{target}"
            ours = task("ExtractFeatures", work, "--videos", videos, *flags.split()).seconds
            name = f"Extract {count} Kinetics clips, {f'`{flags}`' if flags else 'defaults'}"
            show_speedup(name, ours, plain, "plain recipe", target if count == LARGE else None)
            caches.append(FeatureCache.open(work))
    same_times = all(np.array_equal(caches[0].times(video), caches[1].times(video)) for video in caches[0])
    cosine = _cosines(caches[0], caches[1]).min()
    show(
        "Frames under `pyav`",
        "same times" if same_times else "other times",
        "decord",
        f"least cosine {cosine:.4f}",
        "the same frames",
        same_times,
    )
    cosine = _cosines(caches[1], caches[2]).mean()
    show("int8 features, Kinetics clips", "", "fp32", f"mean cosine {cosine:.4f}", "≥ 0.995", cosine >= 0.995)


def small_inputs(data: Path, scratch: Path) -> None:
    work, source = scratch / "work", ("--videos", data / "actions", "--split", data / "splits/actions")
    task("ExtractFeatures", work, "--videos", data / "kinetics")  # exports the network
    images = ("--images", data / "objects", "--external", data / "imagenet")
    n_images = sum(len(list((data / name).glob("*/*.jpg"))) for name in ("objects", "imagenet"))
    for name, flags, frames in (
        ("small clips", source, 10 * len(list(data.glob("actions/*/*")))),
        ("images", images, n_images),
    ):
        before = _bare_rate(work)
        rate = frames / task("ExtractFeatures", work, *flags).seconds
        bare = (before + _bare_rate(work)) / 2
        show(
            f"Extract {name} ({frames:,} frames)",
            f"{rate:.1f} frames/s",
            f"bare network: {bare:.1f}",
            f"{rate / bare:.0%}",
            "≥ 85%",
            rate >= 0.85 * bare,
        )

    accuracies, caches = [], []
    for precision in ("fp32", "int8"):
        task("EvaluateAll", work, *source, "--precision", precision, "--models", "nearest-pretrain")
        with (work / "results/results.csv").open() as file:
            accuracies.append(np.array([float(row["accuracy"]) for row in csv.DictReader(file)]))
        caches.append(FeatureCache.open(work))
    cosine, change = _cosines(*caches).mean(), max(accuracies[1] - accuracies[0], key=abs)
    show("int8 features, small clips", "", "fp32", f"mean cosine {cosine:.4f}", "≥ 0.995", cosine >= 0.995)
    show(
        "int8 accuracy, Nearest-pretrain, worst of 1 to 5 shots",
        "",
        "fp32",
        f"{change:+.2f} points",
        "within 0.5",
        abs(change) <= 0.5,
    )


def classify(data: Path, scratch: Path) -> None:
    work, examples, clips = scratch / "work", scratch / "examples", sorted(data.glob("kinetics/*/*.mp4"))
    for folder in sorted(data.glob("actions/[A-Z]*")):
        (examples / folder.name).mkdir(parents=True)
        for clip in sorted(folder.iterdir())[:5]:
            shutil.copy(clip, examples / folder.name)
    task("ExtractFeatures", work, "--videos", examples)
    for count, repeats in ((10, 3), (100, 1)):
        pairs = []
        for repeat in range(repeats):
            first = 1000 * count + 200 * repeat
            batches = [distinct_copies(clips, count, scratch / f"new-{n}", n) for n in (first, first + 100)]
            extracting = task("ExtractFeatures", work, "--videos", batches[0]).seconds
            labelling = task("Classify", work, "--examples", examples, "--unlabelled", batches[1]).seconds
            pairs.append((labelling - extracting, labelling, extracting))
        extra, labelling, extracting = sorted(pairs)[repeats // 2]
        goal = ("≤ 3 s", extra <= 3) if count == 10 else ("", None)
        show(
            f"`Classify`, {count} new clips, 60 cached examples",
            f"{labelling:.1f} s",
            f"extracting them: {extracting:.1f} s",
            f"{extra:+.1f} s",
            *goal,
        )


def memory(data: Path, scratch: Path) -> None:
    work, clips = scratch / "work", [data / "numbered/three-frames.mp4"]
    task("ExtractFeatures", work, "--videos", distinct_copies(clips, 1, scratch / "first"))
    small, large = (
        task(
            "ExtractFeatures",
            work,
            "--videos",
            distinct_copies(clips, count, scratch / str(count), count),
            "--frames",
            1,
        ).peak_gb
        for count in (200, 2000)
    )
    show(
        "Extraction memory, 2,000 videos",
        f"{large:.2f} GB",
        f"200 videos: {small:.2f} GB",
        f"{large / small:.2f}×",
        "flat",
        large < 1.1 * small,
    )


def finding(data: Path, scratch: Path) -> None:
    """Kinetics-100's lists against a CVDF tree, and the same clips as imported features."""
    lists = data / "splits/kinetics100"
    names = [entry.name for entry in read_lists(find_lists(lists))]
    for count in (10_000, 300_000):
        tree = scratch / str(count)
        (tree / "train").mkdir(parents=True)
        for name in [*names, *(f"{number:011d}_000000_000010" for number in range(count - len(names)))]:
            (tree / "train" / f"{name}.mp4").touch()
        ours = seconds(partial(_locate, tree, lists), 3)
        walk = seconds(lambda: list(tree.rglob("*.mp4")), 3)  # noqa: B023
        show_speedup(f"Find and match Kinetics-100 among {count:,} files", ours, walk, "`rglob` alone")
    arrays, rng = scratch / "arrays", np.random.default_rng(0)
    arrays.mkdir()
    for name in names:
        np.save(arrays / f"{name}.npy", rng.random((10, 2048), np.float32))
    ours = task("ImportFeatures", scratch / "work", "--features", arrays, "--split", lists).seconds
    reading = seconds(lambda: [np.load(path).astype(np.float16) for path in arrays.iterdir()])
    show_speedup("`ImportFeatures`, 10,000 files", ours, reading, "reading them alone")


def _locate(tree: Path, lists: Path) -> Collection:
    return collect(tree, find_files(tree, VIDEO_TYPES), Source(split=str(lists)), Machine(tree))


def _cosines(one: FeatureCache, other: FeatureCache) -> np.ndarray:
    a, b = (np.concatenate(cache.read(list(one))).astype(np.float32) for cache in (one, other))
    return (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


def _bare_rate(work: Path, frames: int = 200) -> float:
    """Frames a second of the exported network alone, one session on each core."""
    cores = Workspace(resolve(Machine, {"workdir": work})).cores
    networks = [load_network(str(next(work.glob("backbones/*/fp32.onnx")))) for _ in range(cores)]
    pixels = np.random.default_rng(0).integers(256, size=(frames, 224, 224, 3), dtype=np.uint8)
    with ThreadPoolExecutor(cores) as threads:
        list(threads.map(lambda network: network(pixels[:5]), networks))
        start = time.perf_counter()
        list(threads.map(lambda network: network(pixels), networks))
    return cores * frames / (time.perf_counter() - start)
