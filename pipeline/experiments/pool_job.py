"""Lay an external memory out on disk: features to sample by row, labels, and the labels' embeddings."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from features.backbones.files import BackboneFiles
from features.errors import UserError
from features.manifest import Entry
from features.storage import atomic
from features.text import embed_names, tidy
from pipeline.data.external import Labels
from pipeline.evaluation.specs import RESULTS_REVISION
from pipeline.experiments.corpus import Corpus
from pipeline.experiments.results import ResultJob
from pipeline.runtime.workspace import log

SOURCES = ("given", "machine")


class BuildPool(ResultJob):
    def __init__(
        self, corpus: Corpus, part: str, text_model: str, labels: dict[str, Labels] | None = None
    ) -> None:
        """Without `labels`, each entry has its class."""
        super().__init__(corpus, (RESULTS_REVISION, part, text_model, labels))
        self.part, self._text_model, self._labels = part, text_model, labels
        self.has_given_labels = labels is None or bool(labels["given"])

    def data_key(self) -> str:
        return self.corpus.dataset.content_keys[self.part]

    @property
    def stored(self) -> Path:
        return self.space.root / "pools" / self.result_key

    @property
    def path(self) -> Path:
        return self.stored / "pool.json"

    @property
    def entries(self) -> list[Entry]:
        return self.corpus.entries(self.part)

    def compute(self) -> dict[str, Any]:
        self.space.start_torch()
        entries = self.entries
        if not entries:
            raise UserError("The external memory is empty: no training video or external image has features.")
        labels = self._labels or {"given": {entry.id: [entry.label] for entry in entries}}
        by_row = {
            source: [labels.get(source, {}).get(entry.id, []) for entry in entries] for source in SOURCES
        }
        guesses = self._write_features()
        is_stand_in = not any(by_row["machine"]) and bool(guesses)
        if is_stand_in:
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
            "machine_is_stand_in": is_stand_in,
            "agreement": agreement,
        }

    def _write_features(self) -> list[str]:
        """Shard by shard, since the pool may not fit in memory. Gives the classifier's label for each row."""
        from safetensors.numpy import load_file

        dataset, entries = self.corpus.dataset, self.entries
        file = BackboneFiles(dataset.manifest.recipe.backbone, self.space.root).classifier
        classifier = load_file(file) if file.exists() else None
        guesses = np.zeros(len(entries), int)
        with atomic(self.stored / "features.f16") as partial, partial.open("wb") as output:
            for rows, means in _in_batches(dataset.cache.stream([entry.id for entry in entries])):
                if classifier:
                    guesses[rows] = (means @ classifier["weight"].T + classifier["bias"]).argmax(1)
                units = means / np.linalg.norm(means, axis=1, keepdims=True).clip(1e-12)
                for row, vector in zip(rows, units.astype("<f2"), strict=True):
                    output.seek(row * vector.nbytes)
                    output.write(vector)
        if not classifier:
            return []
        from timm.data import ImageNetInfo

        describe = ImageNetInfo().index_to_description
        return [describe(guess, detailed=False) for guess in guesses.tolist()]

    def _write_labels(self, by_row: dict[str, list[list[str]]], names: list[str]) -> None:
        number = {name: number for number, name in enumerate(names)}
        arrays: dict[str, Any] = {"embeddings": embed_names(names, self._text_model)}
        for source, rows in by_row.items():
            arrays[f"{source}_offsets"] = np.cumsum([0, *map(len, rows)])
            arrays[f"{source}_labels"] = np.array([number[name] for row in rows for name in row], np.int32)
        with atomic(self.stored / "labels.npz") as partial, partial.open("wb") as output:
            np.savez(output, **arrays)


def synonyms(names: list[str]) -> set[str]:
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
