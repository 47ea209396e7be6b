"""Small pictures kept in the cache, so that reports need no videos: one JPEG strip for each video."""

import io
import math

import numpy as np
from PIL import Image

SIDE = 80
MAX_THUMBNAILS = 12
FAINT = 6  # grey levels that compression alone can make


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


def stillness(strip: np.ndarray) -> str:
    """Gives "blank" if no thumbnail shows more than a plain colour, "frozen" if none differs, or else ""."""
    if not len(strip):
        return ""
    grey = Image.open(io.BytesIO(strip.tobytes())).convert("L").reduce(2)  # which evens out noise
    tiles = np.stack(np.hsplit(np.asarray(grey), 2 * grey.width // SIDE))
    if np.ptp(tiles, axis=(1, 2)).max() <= FAINT:
        return "blank"
    return "frozen" if len(tiles) > 1 and np.ptp(tiles, axis=0).max() <= FAINT else ""
