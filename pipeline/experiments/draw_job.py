"""Score one model on one support set."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.evaluation.clips import Clips
from pipeline.evaluation.protocols import Protocol, episodes_key
from pipeline.evaluation.sampling import Drawn, TangledGroupsError
from pipeline.evaluation.specs import ModelSpec
from pipeline.evaluation.stored_memory import StoredMemory
from pipeline.evaluation.support_sets import check_slots, episodic_accuracy, fitted_accuracies, fitting_inputs
from pipeline.experiments.episodic_jobs import Train
from pipeline.experiments.split import SplitJob
from pipeline.experiments.tune_job import Tune
from pipeline.runtime.messages import log

MAX_VOCABULARY = 6000  # as in the paper
SHOWN_QUERIES = 4


@dataclass(frozen=True)
class Vocabulary:
    """The labels of the external memory."""

    source: str = ""  # "given" or "machine"; "" for given ones where there are any
    is_small: bool = False  # a sixth of the labels, as 1,000 are of the paper's 6,000


class Draw(SplitJob):
    def __init__(
        self, spec: ModelSpec, prepared: Train | Tune, protocol: Protocol, vocabulary: Vocabulary, number: int
    ) -> None:
        self.spec, self.prepared, self._protocol = spec, prepared, protocol
        self._vocabulary, self._number = vocabulary, number
        self.uses_memory = spec.method.external != "none"
        settings, split = (
            (spec.name, spec.settings, spec.search, protocol, vocabulary, number),
            prepared.split,
        )
        super().__init__(split, settings, spec.code, prepared, *([split.memory] if self.uses_memory else []))
        usual = (spec.name, protocol.way, protocol.shot, vocabulary, number)
        self._is_showcase = usual == ("abstraction-memory", None, 5, Vocabulary(), 0)

    def data_key(self) -> str:
        return self.split.content("test")

    @property
    def stored(self) -> Path:
        folder = self.space.root / "trained" / f"{self.spec.name}-{self.result_key}"
        return folder if self._is_showcase else self.path

    @property
    def path(self) -> Path:
        return self.stored / "scores.json" if self._is_showcase else super().path

    def compute(self) -> dict[str, Any]:
        clips, device, protocol = self.split.clips("test"), self.space.start_torch(), self._protocol
        result: dict[str, Any] = {"way": protocol.ways(clips.sampler)}
        if reason := self.prepared.result.get("unusable") or protocol.shortfall(clips.sampler):
            return result | {"blank": reason}
        try:
            drawn = protocol.support_set(clips.sampler, self._number)
        except TangledGroupsError as error:
            return result | {"blank": str(error)}
        result |= {"queries": drawn.query.size, "episodes": episodes_key(clips.ids, clips.sampler, drawn)}
        if isinstance(self.prepared, Train):
            return result | {
                "accuracies": [episodic_accuracy(self.prepared.load(device), clips, drawn, device)]
            }
        memory = None
        if self.uses_memory:
            source = self._vocabulary.source or self.split.memory.default_labels
            if not (size := min(MAX_VOCABULARY, len(self.split.memory.result["vocabulary"][source]))):
                return result | {"blank": f"the external memory has no {source} labels"}
            result["vocabulary"] = -(-size // 6) if self._vocabulary.is_small else size
            memory = self.split.open_memory(device, source, result["vocabulary"])
            if self.spec.method.external == "shuffled":
                memory.shuffle_labels(np.random.default_rng([protocol.seed, self._number]))
        return result | self._fit(clips, drawn, memory, device)

    def _fit(self, clips: Clips, drawn: Drawn, memory: StoredMemory | None, device: str) -> dict[str, Any]:
        import torch

        from pipeline.evaluation.checkpoints import build, seeded

        settings, seed = replace(self.spec.settings, **self.prepared.result["chosen"]), self._protocol.seed
        support, queries = fitting_inputs(clips, drawn, memory, device)
        check_slots(self.spec.name, settings, support.n_way)
        if getattr(settings, "steps", 0):
            shape = f"{support.n_way}-way {self._protocol.shot}-shot"
            log.info("Fitting %s: %s, draw %d.", self.spec.name, shape, self._number + 1)
        method = build(self.spec.method.target, self.split.dim, settings, seed, device)
        with seeded(seed, self._number):
            method.fit(support, torch.Generator().manual_seed(seed + self._number))
        result: dict[str, Any] = {"accuracies": fitted_accuracies(method, queries, drawn, support.n_way)}
        if self._is_showcase and memory:
            self._save(method, [clips.labels[video] for video in drawn.support[0, : support.n_way]], memory)
            shown = np.unique(drawn.answers[0], return_index=True)[1][:SHOWN_QUERIES]
            result["matches"] = self._matches(
                method, queries[shown], clips.subset(drawn.query[0, shown]), memory
            )
        return result

    def _save(self, method: Any, classes: list[str], memory: StoredMemory) -> None:
        from pipeline.evaluation.checkpoints import MODEL_FILE, model_record, save_tensors

        layers = {"n_way": len(classes), "label_dim": memory.label_dim}
        about = model_record(self.spec, method) | {"layers": layers, "classes": classes}
        save_tensors(self.stored / MODEL_FILE, method.state_dict(), **about)

    def _matches(self, method: Any, queries: Any, shown: Clips, memory: StoredMemory) -> list[dict[str, Any]]:
        from pipeline.evaluation.inspection import strongest_reads

        entries, reads = (
            self.split.memory.entries,
            strongest_reads(method, queries, memory, self._protocol.seed),
        )
        return [
            {
                "query": video,
                "label": label,
                "matches": [
                    {"id": entries[row].id, "label": ", ".join(memory.names_of(row)), "weight": weight}
                    for row, weight in strongest
                ],
            }
            for video, label, strongest in zip(shown.ids, shown.labels, reads, strict=True)
        ]
