"""The one shape that every layout on disk is read into."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

MAX_ITEMS = 2_000_000  # ImageNet-1k and OpenImages' labelled subset both fit


class Item(NamedTuple):
    id: str
    label: str
    path: str  # "" if there is no file to read
    part: str = ""
    problem: str = ""


@dataclass(frozen=True)
class Collection:
    name: str
    root: Path
    items: list[Item]
    split: str = ""  # in words
