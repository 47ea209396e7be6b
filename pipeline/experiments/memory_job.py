"""Lay an external memory out on disk: features to sample by row, labels, and the labels' embeddings."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from features.backbones.files import BackboneFiles
from features.errors import UserError
from features.manifest import Entry
from features.storage import atomic
from features.text import embed_names, tidy
from pipeline.caching.coverage import usable_entries
from pipeline.caching.dataset import Dataset
from pipeline.data.external import Labels
from pipeline.evaluation.stored_memory import FEATURES_FILE, LABELS_FILE, StoredMemory
from pipeline.experiments.results import ResultJob
from pipeline.runtime.messages import log

SOURCES = ("given", "machine")


class BuildMemory(ResultJob):
    def __init__(
        self,
        dataset: Dataset,
        part: str,
        text_model: str,
        labels: dict[str, Labels] | None = None,
        leave_out: frozenset[str] = frozenset(),
    ) -> None:
        """Without `labels`, each entry has its class. `leave_out` holds fingerprints."""
        super().__init__([dataset], (part, text_model, labels, sorted(leave_out)), "")
        self.dataset, self._part, self._leave_out = dataset, part, leave_out
        self._text_model, self._labels = text_model, labels
        self.default_labels = "given" if labels is None or labels["given"] else "machine"

    def data_key(self) -> str:
        return self.dataset.content_keys[self._part]

    @property
    def stored(self) -> Path:
        return self.space.root / "memories" / self.result_key

    @property
    def path(self) -> Path:
        return self.stored / "memory.json"

    @cached_property
    def entries(self) -> list[Entry]:
        usable = usable_entries(self.dataset.cache)
        return [e for e in usable if e.part == self._part and e.fingerprint not in self._leave_out]

    def open(self, source: str, device: str, vocabulary: int | None = None) -> StoredMemory:
        return StoredMemory(self.stored, self.result["names"], source, device, vocabulary)

    def compute(self) -> dict[str, Any]:
        self.space.start_torch()
        entries = self.entries
        if not entries:
            raise UserError("The external memory is empty: no training video or external image has features.")
        labels = self._labels or {"given": {entry.id: [entry.label] for entry in entries}}
        by_row = {
            source: [labels.get(source, {}).get(entry.id, []) for entry in entries] for source in SOURCES
        }
        self._write_features()
        if guesses := [] if any(by_row["machine"]) else self._guess_labels():
            by_row["machine"] = [[name] for name in guesses]
        names = sorted({name for rows in by_row.values() for row in rows for name in row})
        if not names:
            raise UserError(
                "The external images have no labels, and this backbone has no classifier to give any."
            )
        self._write_labels(by_row, names)
        both = [
            (given, machine) for given, machine in zip(*by_row.values(), strict=True) if given and machine
        ]
        agreement = (
            100 * np.mean([bool(synonyms(given) & synonyms(machine)) for given, machine in both])
            if both
            else None
        )
        log.info("External memory: %s items, %s label names.", f"{len(entries):,}", f"{len(names):,}")
        return {
            "names": names,
            "items": len(entries),
            "vocabulary": {
                source: sorted({name for row in rows for name in row}) for source, rows in by_row.items()
            },
            "machine_is_stand_in": bool(guesses),
            "agreement": agreement,
        }

    def _write_features(self) -> None:
        """Shard by shard, since the memory may not fit in memory."""
        videos = [entry.id for entry in self.entries]
        with atomic(self.stored / FEATURES_FILE) as partial, partial.open("wb") as output:
            for rows, means in _in_batches(self.dataset.cache.stream(videos)):
                units = means / np.linalg.norm(means, axis=1, keepdims=True).clip(1e-30)
                for row, vector in zip(rows, units.astype("<f2"), strict=True):
                    output.seek(row * vector.nbytes)
                    output.write(vector)

    def _guess_labels(self) -> list[str]:
        """Each row's ImageNet class, by the first stream that has such a classifier; none if none has."""
        from safetensors.numpy import load_file

        for cache in self.dataset.cache.streams.values():
            if (file := BackboneFiles(cache.manifest.recipe.backbone, self.space.root).classifier).exists():
                from timm.data import ImageNetInfo

                classifier, guesses = load_file(file), np.zeros(len(self.entries), int)
                for rows, means in _in_batches(cache.stream([entry.id for entry in self.entries])):
                    guesses[rows] = (means @ classifier["weight"].T + classifier["bias"]).argmax(1)
                describe = ImageNetInfo().index_to_description
                return [describe(guess, detailed=False) for guess in guesses.tolist()]
        return []

    def _write_labels(self, by_row: dict[str, list[list[str]]], names: list[str]) -> None:
        number = {name: number for number, name in enumerate(names)}
        arrays: dict[str, Any] = {"embeddings": embed_names(names, self._text_model)}
        for source, rows in by_row.items():
            arrays[f"{source}_offsets"] = np.cumsum([0, *map(len, rows)])
            arrays[f"{source}_labels"] = np.array([number[name] for row in rows for name in row], np.int32)
        with atomic(self.stored / LABELS_FILE) as partial, partial.open("wb") as output:
            np.savez(output, **arrays)


def synonyms(names: Sequence[str]) -> set[str]:
    """Forms under which `Leopards` meets `leopard, Panthera pardus`."""
    return {tidy(word).replace(" ", "").removesuffix("s") for name in names for word in name.split(",")}


def _in_batches(
    clips: Iterator[tuple[int, np.ndarray]], size: int = 1024
) -> Iterator[tuple[list[int], np.ndarray]]:
    rows, means = [], []
    for row, clip in clips:
        rows.append(row)
        means.append(clip.mean(0, dtype=np.float32))
        if len(rows) == size:
            yield rows, np.stack(means)
            rows, means = [], []
    if rows:
        yield rows, np.stack(means)
