"""The one shape that every layout on disk is read into."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

MAX_ITEMS = 2_000_000  # ImageNet-1k and OpenImages' labelled subset both fit


class Item(NamedTuple):
    id: str
    label: str
    path: str  # a file or a folder of frames; "" if there is nothing to read
    part: str = ""
    problem: str = ""
    span: tuple[float, float] | None = None  # seconds after the first frame; None for all of it
    group: str = ""  # the source video, person or animal that a sheet names


@dataclass(frozen=True)
class Collection:
    name: str
    root: Path
    items: list[Item]
    split: str = ""  # in words
    passed_over: tuple[str, ...] = ()  # files below `root` that are not videos
