"""Write a 100-class video set from photographs: python -m benchmarks.photo_clips DATA OUT

Each clip pans over one photograph of its class and cuts, for a quarter of its length, to an
unrelated one. The pictures are real and the motion is not.
DATA is the folder of real test data, which docs/development.md describes.
"""

import random
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from pipeline.data.demo import write_clip

WIDTH, HEIGHT, FRAMES = 320, 256, 24


def pan(photo: Path, frames: int, rng: random.Random) -> Iterator[Image.Image]:
    """Slide a window over a photograph, from one random position to another."""
    slack_x, slack_y = WIDTH // 5, HEIGHT // 5
    canvas = Image.open(photo).convert("RGB").resize((WIDTH + slack_x, HEIGHT + slack_y))
    x0, y0, x1, y1 = (rng.random() for _ in range(4))
    for step in range(frames):
        t = step / frames
        left = round(slack_x * (x0 + t * (x1 - x0)))
        top = round(slack_y * (y0 + t * (y1 - y0)))
        yield canvas.crop((left, top, left + WIDTH, top + HEIGHT))


def main(data: Path, out: Path) -> None:
    rng = random.Random(0)
    unrelated = sorted(data.glob("imagenet/*/*.jpg"))
    for photo in sorted(data.glob("objects/*/*.jpg")):
        pictures = list(pan(photo, FRAMES * 3 // 4, rng))
        cut = rng.randrange(len(pictures) + 1)
        pictures[cut:cut] = pan(rng.choice(unrelated), FRAMES // 4, rng)
        (out / photo.parent.name).mkdir(parents=True, exist_ok=True)
        write_clip(out / photo.parent.name / f"{photo.stem}.mp4", map(np.asarray, pictures))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
