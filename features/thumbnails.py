"""Small pictures kept in the cache, so that reports need no videos: one JPEG strip for each video."""

import io
import math

import numpy as np
from PIL import Image

SIDE = 80
MAX_THUMBNAILS = 12


def stride(n_frames: int) -> int:
    """Every this-many-th frame has a thumbnail."""
    return math.ceil(n_frames / MAX_THUMBNAILS)


def shrink(frame: np.ndarray) -> np.ndarray:
    return np.asarray(Image.fromarray(frame).resize((SIDE, SIDE), Image.Resampling.BOX))


def encode(tiles: list[np.ndarray]) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(np.hstack(tiles)).save(buffer, "JPEG", quality=70)
    return buffer.getvalue()


def decode(strip: np.ndarray) -> list[np.ndarray]:
    if not len(strip):  # imported features have no pictures
        return []
    pixels = np.asarray(Image.open(io.BytesIO(strip.tobytes())))
    return np.hsplit(pixels, pixels.shape[1] // SIDE)
