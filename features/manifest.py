"""What a data set is made of. Entries point into the store by fingerprint, never by path."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from features.errors import DamagedError
from features.recipe import Recipe
from features.storage import added, read_record, record_text, stored_fields

PARTS = ("train", "val", "test")


class Entry(NamedTuple):
    id: str  # "class/file stem"
    label: str
    part: str  # one of PARTS, or "" where there is no split
    fingerprint: str  # "" if there is no file to read
    problem: str = ""  # why there is none


@dataclass(frozen=True)
class Manifest:
    name: str
    recipe: Recipe
    entries: list[Entry]
    split: str = ""  # in words
    origin: dict[str, Any] = field(default_factory=dict)  # the settings it was built with
    groups: dict[str, str] | None = added(None)  # by id, where a sheet or a shared file says so

    def text(self) -> str:
        return record_text(**stored_fields(self))

    @classmethod
    def read(cls, path: Path) -> Manifest:
        try:
            record = read_record(path)
            entries = [Entry(*entry) for entry in record["entries"]]
            return replace(cls(**record), recipe=Recipe.from_record(record["recipe"]), entries=entries)
        except (DamagedError, KeyError, TypeError) as error:
            raise DamagedError(path, "Run `fewshot-video extract-features` to restore it.") from error

    def variant(self, recipe: Recipe, *parts: str) -> Manifest:
        """Some of the same videos under another recipe."""
        return replace(self, recipe=recipe, entries=[entry for entry in self.entries if entry.part in parts])


def current_path(workdir: Path) -> Path:
    return workdir / "current.json"
