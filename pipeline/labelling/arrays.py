"""Videos given from Python as arrays. They are written losslessly, then read like any other video."""

from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from features.errors import UserError


def is_array(value: object) -> bool:
    return hasattr(value, "shape") and len(value.shape) > 2


def as_pixels(value: Any, name: str) -> np.ndarray:
    frames = np.asarray(value.cpu() if hasattr(value, "cpu") else value)
    frames = frames[..., None] if frames.ndim == 3 and frames.shape[-1] > 4 else frames
    if frames.ndim != 4 or frames.shape[-1] not in (1, 3) or not frames.size:
        raise UserError(
            f"{name} has the shape {frames.shape}. A video is (frames, height, width, 3) in RGB, or "
            "(frames, height, width) in grey."
        )
    if frames.dtype != np.uint8:
        top = 1 if frames.dtype.kind in "fb" else 255
        if not 0 <= frames.min() <= frames.max() <= top:
            raise UserError(f"{name} has values outside 0 to {top}. Give uint8, or floats from 0 to 1.")
        frames = np.rint(frames * (255 / top)).astype(np.uint8)
    return np.broadcast_to(frames, (*frames.shape[:3], 3))


def write_video(path: Path, frames: np.ndarray, rate: float) -> None:
    """The same pixels always give the same bytes, so they are found in the cache."""
    import av

    with av.open(str(path), "w", format="matroska", options={"fflags": "+bitexact"}) as container:
        stream = container.add_stream("ffv1", rate=Fraction(rate).limit_denominator(1001))
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = frames.shape[1], frames.shape[2], "bgr0"
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")))
        container.mux(stream.encode())
