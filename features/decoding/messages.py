"""What the pool and its workers say to each other."""

from dataclasses import dataclass

import numpy as np

from features.recipe import Preprocessing, Recipe


@dataclass(frozen=True)
class Request:
    path: str
    recipe: Recipe
    preprocessing: Preprocessing
    seed: int = 0  # places the random crop


@dataclass(frozen=True)
class Chunk:
    start: int  # 0 voids the chunks before it
    values: np.ndarray
    times: list[float]


@dataclass(frozen=True)
class Finished:
    thumbnails: bytes
    decoder: str
