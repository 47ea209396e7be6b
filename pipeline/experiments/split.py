"""Train, val and test of a data set, and its external memory: all the data that stage 2 reads."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from features.errors import UserError
from features.manifest import PARTS, Entry, Manifest
from features.storage import digest
from pipeline.caching.coverage import usable_entries
from pipeline.caching.dataset import Dataset
from pipeline.data.groups import groups_of
from pipeline.evaluation.clips import Clips
from pipeline.evaluation.sampling import Sampler
from pipeline.evaluation.stored_memory import StoredMemory
from pipeline.experiments.memory_job import BuildMemory, synonyms
from pipeline.experiments.results import ResultJob


class Split:
    """On videos: the test classes are novel, and the training videos are the external memory."""

    def __init__(
        self,
        dataset: Dataset,
        test: Dataset | None = None,
        *,
        groups: str | None = None,
        text_model: str = "",
        alongside: Sequence[Split] = (),
    ) -> None:
        """`test` replaces the test part. Only videos that the splits `alongside` also have are used."""
        self.dataset, self.test, self.space = dataset, test or dataset, dataset.space
        self.group_rule, self._text_model, self._alongside = groups, text_model, alongside
        everything = [self.dataset, self.test, *(data for other in alongside for data in other.datasets)]
        self.datasets: list[Dataset] = list({data.key: data for data in everything}.values())
        self.inputs: tuple[ResultJob, ...] = ()
        self._entries: dict[str, list[Entry]] = {}
        self._contents: dict[str, str] = {}
        self._clips: dict[str, Clips] = {}

    def beside(self, others: Sequence[Split]) -> Split:
        """The same videos under other features, so that all have the same episodes."""
        options = {"groups": self.group_rule, "text_model": self._text_model}
        return Split(self.dataset, self.test, alongside=others, **options)  # type: ignore[arg-type]

    def source(self, part: str) -> Dataset:
        return self.test if part == "test" else self.dataset

    def manifest(self, part: str) -> Manifest:
        return self.source(part).manifest

    def has(self, part: str) -> bool:
        """Whether any of its files is there. Known before stage 1."""
        return not self._files[part] <= (set() if part == "test" else self._files["test"])

    def entries(self, part: str) -> list[Entry]:
        """Sorted by class. A file that the test part has is in no other."""
        if part not in self._entries:
            caches = [other.source(part).cache for other in self._alongside]
            taken = set() if part == "test" else {entry.fingerprint for entry in self.entries("test")}
            self._entries[part] = [
                entry
                for entry in usable_entries(self.source(part).cache)
                if entry.part == part
                and entry.fingerprint not in taken
                and all(entry.id in c for c in caches)
            ]
        return self._entries[part]

    def groups(self, part: str) -> list[str]:
        return [self._groups.get((part, entry.id), "") for entry in self.entries(part)]

    def sampler(self, part: str, is_grouped: bool = True) -> Sampler:
        """As `clips(part).sampler`, without reading any features."""
        return Sampler([entry.label for entry in self.entries(part)], self.groups(part) if is_grouped else ())

    def shares_groups(self, part: str) -> bool:
        """Whether any two listed clips do. Known before stage 1."""
        return part in self._grouped_parts

    def content(self, *parts: str) -> str:
        """A digest of all that these parts' episodes and features depend on."""
        for part in set(parts) - set(self._contents):
            self._contents[part] = self._content(part)
        return digest([self._contents[part] for part in parts])

    def clips(self, part: str) -> Clips:
        if part not in self._clips:
            self._clips[part] = replace(self._load(part), embed_classes=self._embed_classes)
        return self._clips[part]

    @cached_property
    def dim(self) -> int:
        return self.test.cache[next(iter(self.test.cache))].shape[1]

    @cached_property
    def memory(self) -> BuildMemory:
        copies = self._files["train"] & self._files["test"] if self.test is not self.dataset else set()
        return BuildMemory(self.dataset, "train", self._text_model, leave_out=frozenset(copies))

    def open_memory(
        self, device: str, labels: str = "", vocabulary: int | None = None, for_tuning: bool = False
    ) -> StoredMemory:
        """`for_tuning` leaves out the rows that play the novel classes while settings are chosen."""
        memory = self.memory.open(labels or self.memory.default_labels, device, vocabulary)
        if for_tuning:
            memory.leave_out(self._tuning_rows())
        return memory

    def novel_classes_among(self, names: Sequence[str]) -> list[str]:
        known = synonyms(names)
        return sorted({entry.label for entry in self.entries("test") if synonyms([entry.label]) & known})

    @cached_property
    def _groups(self) -> dict[tuple[str, str], str]:
        listed = [(p, entry.id) for p in PARTS for entry in self.manifest(p).entries if entry.part == p]
        named = (self.dataset.manifest.groups or {}) | (self.test.manifest.groups or {})
        return dict(
            zip(listed, groups_of([video for _, video in listed], named, self.group_rule), strict=True)
        )

    @cached_property
    def _grouped_parts(self) -> set[str]:
        sizes = Counter((part, group) for (part, _), group in self._groups.items() if group)
        return {part for (part, _), size in sizes.items() if size > 1}

    @cached_property
    def _files(self) -> dict[str, set[str]]:
        return {p: {e.fingerprint for e in self.manifest(p).entries if e.part == p} - {""} for p in PARTS}

    def _content(self, part: str) -> str:
        sampler, data = self.sampler(part), self.source(part)
        views = data.manifest.origin.get("views", 0) if part == "train" else 0
        videos = [entry.id for entry in self.entries(part)]
        return digest(data.content_keys[part], views, videos, sampler.groups.tolist())

    def _load(self, part: str) -> Clips:
        data = self.source(part)
        clips = Clips.load(data.cache, self.entries(part), data.views if part == "train" else ())
        return replace(clips, groups=self.groups(part))

    def _embed_classes(self, names: list[str]) -> dict[str, np.ndarray]:
        from features.text import embed_classes

        streams = self.test.cache.streams
        vectors = {
            name: embed_classes(cache.manifest.recipe.backbone, names, self.space.root)
            for name, cache in streams.items()
        }
        return {name: rows for name, rows in vectors.items() if rows is not None}

    def _tuning_rows(self) -> list[int]:
        return []


class SplitJob(ResultJob):
    def __init__(self, split: Split, settings: object, code: str, *inputs: ResultJob) -> None:
        super().__init__(split.datasets, settings, code, *dict.fromkeys([*split.inputs, *inputs]))
        self.split, self.key = split, digest(self.key, split.group_rule)


def require_split(manifest: Manifest) -> None:
    if not any(entry.part for entry in manifest.entries):
        raise UserError(
            f"{manifest.name} has {len({entry.label for entry in manifest.entries} - {''})} classes, and a "
            "random split needs 15: five in each part. Add classes, give lists with --split DIR, score on "
            "all the classes with --test-videos DIR, or use Classify."
        )
