"""Where stage 2 gets its train, val and test parts from."""

from functools import cached_property
from typing import TYPE_CHECKING

from features.errors import UserError
from features.manifest import Entry
from features.storage import digest
from pipeline.caching.coverage import usable_entries
from pipeline.caching.dataset import Dataset
from pipeline.runtime.jobs import Job

if TYPE_CHECKING:
    from pipeline.evaluation.clips import Clips


class Corpus:
    """The parts of a split video set."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.space = dataset, dataset.space
        self.key = dataset.path.stem
        self._parts: dict[str, Clips] = {}

    def needs(self) -> list[Job]:
        return [self.dataset]

    def is_ready(self) -> bool:
        return self.dataset.is_cached()

    def content(self, *parts: str) -> str:
        views = self.dataset.manifest.origin.get("views", 0) if "train" in parts else 0
        return digest([self.dataset.content_keys[part] for part in parts], views)

    def entries(self, part: str) -> list[Entry]:
        return [entry for entry in self._usable if entry.part == part]

    def part(self, name: str) -> "Clips":
        if name not in self._parts:
            self._parts[name] = self._load(name)
        return self._parts[name]

    @cached_property
    def dim(self) -> int:
        return self.dataset.cache[self._usable[0].id].shape[1]

    def _load(self, name: str) -> "Clips":
        from pipeline.evaluation.clips import Clips

        return Clips.load(
            self.dataset.cache, self.entries(name), self.dataset.views if name == "train" else ()
        )

    @cached_property
    def _usable(self) -> list[Entry]:
        return usable_entries(self.dataset.cache)


def require_split(dataset: Dataset) -> None:
    entries = dataset.manifest.entries
    if not any(entry.part for entry in entries):
        raise UserError(
            f"{dataset.manifest.name} has {len({entry.label for entry in entries} - {''})} classes, "
            "and a random "
            "split needs 15: five in each part. Add classes, give lists with --split DIR, or use Classify."
        )
