"""Resizing and cropping, the same for every decoder."""

from collections.abc import Callable

import numpy as np

from features.errors import UnreadableError
from features.recipe import MAX_ASPECT, MAX_PIXELS, Preprocessing


def check_size(width: float, height: float) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableError(f"{width:.0f}×{height:.0f} is past the limit of {MAX_PIXELS:,} pixels a frame")
    if max(width, height) > MAX_ASPECT * min(width, height):
        raise UnreadableError(f"{width:.0f}×{height:.0f} is past the aspect limit of {MAX_ASPECT}:1")


def scaled_size(width: float, height: float, preprocessing: Preprocessing) -> tuple[int, int]:
    """(width, height) after resizing, rounded as torchvision does."""
    short = preprocessing.resize
    if preprocessing.squash:
        return short, short
    return (short, int(short * height / width)) if width <= height else (int(short * width / height), short)


def crop(
    frame: np.ndarray, side: int, position: tuple[float, float], rounding: Callable[[float], int]
) -> np.ndarray:
    top = rounding((frame.shape[0] - side) * position[0])
    left = rounding((frame.shape[1] - side) * position[1])
    return frame[top : top + side, left : left + side]
