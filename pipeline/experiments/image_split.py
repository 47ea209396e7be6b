"""The second paper's setting on images: novel classes, and an external memory with classes to tune on."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from features.manifest import Entry
from features.storage import digest
from pipeline.caching.images import ImageSets
from pipeline.experiments.memory_job import BuildMemory
from pipeline.experiments.split import Split

HELD_OUT_CLASSES, MAX_CLASSES, IMAGES_PER_CLASS = 100, 1100, 20


class ImageSplit(Split):
    """The novel images are the test part; the other two are classes of the external memory."""

    def __init__(
        self, sets: ImageSets, *, groups: str | None, text_model: str, alongside: Sequence[Split] = ()
    ):
        super().__init__(sets.external, sets.novel, groups=groups, text_model=text_model, alongside=alongside)
        self._sets, self.memory = sets, BuildMemory(sets.external, "", text_model, sets.labels)
        self.inputs = (self.memory,)

    def beside(self, others: Sequence[Split]) -> Split:
        return ImageSplit(self._sets, groups=self.group_rule, text_model=self._text_model, alongside=others)

    def has(self, part: str) -> bool:
        return True

    def entries(self, part: str) -> list[Entry]:
        if part == "test":
            return super().entries(part)
        entries, classes = self.memory.entries, self._rows[part]
        return [
            entries[row]._replace(label=str(number))
            for number, rows in enumerate(classes)
            for row in rows[:IMAGES_PER_CLASS]
        ]

    def _content(self, part: str) -> str:
        return super()._content(part) if part == "test" else self.memory.slot

    def _tuning_rows(self) -> list[int]:
        return [row for rows in self._rows["val"] for row in rows]

    @cached_property
    def _rows(self) -> dict[str, list[list[int]]]:
        """For train and val: the memory's rows, class by class."""
        memory = self.open_memory("cpu")
        frequency = memory.labels.sum(0)
        members = defaultdict(list)
        for row in memory.rows.tolist():  # of several labels, the rarest says the most
            labels = memory.labels.indices[memory.labels.indptr[row] : memory.labels.indptr[row + 1]]
            members[memory.names[labels[frequency[labels].argmin()]]].append(row)
        ranked = sorted(members, key=lambda name: (-min(len(members[name]), IMAGES_PER_CLASS), digest(name)))
        held_out = min(HELD_OUT_CLASSES, len(ranked) // 3)
        parts = {"val": ranked[:held_out], "train": ranked[held_out:MAX_CLASSES]}
        return {part: [members[name] for name in names] for part, names in parts.items()}
