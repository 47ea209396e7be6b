"""The generated demo set: a class is a shape with a pattern; size, path, tint and clutter vary."""

import colorsys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw
from tqdm import tqdm

from features.storage import atomic
from pipeline.data.collection import Item
from pipeline.data.settings import Source
from pipeline.data.splits import draw_split

SIDE, FRAMES = 160, 12
# The fewest that fill every table: 64 classes give the 8 validation classes of an 8-way episode, and a
# scored class needs ten supports and a query.
SCORED_CLIPS, TRAINING_CLIPS = 11, 6
# Corners, and how far every other corner is pulled in.
SHAPES = {
    "triangle": (3, 1.0),
    "square": (4, 1.0),
    "disc": (40, 1.0),
    "arrowhead": (6, 0.3),
    "sparkle": (8, 0.4),
    "star": (10, 0.5),
    "gear": (28, 0.8),
    "burst": (36, 0.45),
}
PATTERNS = ("plain", "striped", "chequered", "dotted", "ringed", "rayed", "gridded", "speckled")


def planned_clips() -> list[tuple[str, str, int]]:
    """Each clip's pattern, shape and number."""
    kinds = {f"{pattern} {shape}": (pattern, shape) for pattern, shape in product(PATTERNS, SHAPES)}
    classes = draw_split([Item(label, label, label) for label in kinds], Source())
    return [
        (*kinds[item.label], number)
        for item in classes
        for number in range(TRAINING_CLIPS if item.part == "train" else SCORED_CLIPS)
    ]


def generate(folder: Path) -> None:
    """Write whichever clips are missing."""
    clips = list(enumerate(planned_clips()))

    def write(seed: int, pattern: str, shape: str, number: int) -> None:
        path = folder / f"{pattern} {shape}" / f"{number:02d}.mp4"
        if not path.exists():
            with atomic(path) as partial:
                write_clip(partial, _frames(pattern, shape, np.random.default_rng(seed)))

    with ThreadPoolExecutor(4) as threads:
        written = threads.map(lambda clip: write(clip[0], *clip[1]), clips)
        for _ in tqdm(written, total=len(clips), desc="Generating the demo", unit="video", delay=1):
            pass


def write_clip(path: Path, frames: Iterable[np.ndarray], rate: int = 12, **x264: str) -> None:
    """Encode RGB frames as H.264 in MP4, the same bytes every time."""
    # With AVX-512, x264's output otherwise depends on what its memory held before.
    options = {"preset": "veryfast", "threads": "1", "x264opts": "cpu-independent=1"} | x264
    with av.open(str(path), "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate, options=options)
        for number, pixels in enumerate(frames):
            if number == 0:
                stream.codec_context.height, stream.codec_context.width = pixels.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())


def _random_sprite(rng: np.random.Generator) -> Image.Image:
    return _sprite(str(rng.choice(PATTERNS)), str(rng.choice(list(SHAPES))), rng)


def _frames(pattern: str, shape: str, rng: np.random.Generator) -> Iterator[np.ndarray]:
    backdrop = Image.fromarray(rng.integers(70, 150, (4, 4, 3), np.uint8)).resize((SIDE, SIDE))
    subject = _sprite(pattern, shape, rng)
    intruder = _random_sprite(rng)
    intrusion = rng.integers(FRAMES - 3)
    clutter = _random_sprite(rng).resize((SIDE // 2, SIDE // 2))
    backdrop.paste(clutter, rng.integers(0, SIDE // 2, 2).tolist(), clutter)
    start, end = rng.uniform(0.35, 0.65, (2, 2)) * SIDE
    angle, spin = rng.uniform(0, 360), rng.uniform(-6, 6)
    for number in range(FRAMES):
        sprite = (intruder if 0 <= number - intrusion < 4 else subject).rotate(angle + spin * number)
        left, top = (start + (end - start) * number / FRAMES - sprite.width / 2).astype(int).tolist()
        frame = backdrop.copy()
        frame.paste(sprite, (left, top), sprite)
        yield np.asarray(frame)


def _sprite(pattern: str, shape: str, rng: np.random.Generator) -> Image.Image:
    side = int(rng.uniform(0.4, 0.8) * SIDE)
    y, x = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j] * rng.uniform(9, 20)
    marked = {
        "plain": np.zeros_like(x, bool),
        "striped": np.sin(x) > 0,
        "chequered": np.sin(x) * np.sin(y) > 0,
        "dotted": np.sin(x) + np.sin(y) > 1,
        "ringed": np.sin(1.5 * np.hypot(x, y)) > 0,
        "rayed": np.sin(12 * np.arctan2(y, x)) > 0,
        "gridded": np.maximum(np.sin(x), np.sin(y)) > 0.85,
        "speckled": rng.random(x.shape) > 0.6,
    }[pattern]
    light, dark = (colorsys.hsv_to_rgb(rng.random(), 0.6, value) for value in (255, 50))
    sprite = Image.fromarray(np.where(marked[..., None], dark, light).astype(np.uint8))
    corners, pull = SHAPES[shape]
    turns = np.exp(2j * np.pi * np.arange(corners) / corners) * np.resize([1, pull], corners)
    outline = Image.new("L", sprite.size)
    ImageDraw.Draw(outline).polygon([(side * (1 + p.real) / 2, side * (1 + p.imag) / 2) for p in turns], 255)
    sprite.putalpha(outline)
    return sprite
