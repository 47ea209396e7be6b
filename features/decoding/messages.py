"""What the pool and its workers say to each other."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from features.recipe import Preprocessing, Recipe


@dataclass(frozen=True)
class Request:
    """One stream of one clip. A worker takes all the streams of a clip together."""

    path: str
    recipe: Recipe
    preprocessing: Preprocessing
    seed: int = 0  # places the random crop
    span: tuple[float, float] | None = None  # seconds after the first frame
    network: Path | None = None  # an export to run on the pixels


@dataclass(frozen=True)
class Chunk:
    stream: int
    start: int  # 0 voids the stream's chunks before it
    values: np.ndarray
    times: list[float]


@dataclass(frozen=True)
class Finished:
    thumbnails: list[bytes]  # for each stream
    decoder: str
    note: str
