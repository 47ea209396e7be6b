"""Score one model on one support set."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pipeline.evaluation.sampling import Drawn, shortfall
from pipeline.evaluation.specs import ModelSpec
from pipeline.evaluation.support_sets import all_ways, check_slots, fitting_inputs, support_set
from pipeline.experiments.arenas import Arena
from pipeline.experiments.episodic_jobs import Train
from pipeline.experiments.results import ResultJob
from pipeline.experiments.tune_job import Tune
from pipeline.runtime.workspace import log

if TYPE_CHECKING:
    from pipeline.evaluation.clips import Clips
    from pipeline.experiments.external_pool import ExternalPool

MAX_VOCABULARY = 6000  # as in the paper
SHOWN_QUERIES = 4


@dataclass(frozen=True)
class Problem:
    shot: int
    way: int | None = None  # None for all the novel classes
    labels: str = ""  # "given" or "machine"; "" for given ones where there are any
    small_vocabulary: bool = False  # a sixth of the labels, as 1,000 are of the paper's 6,000


class Draw(ResultJob):
    def __init__(
        self, arena: Arena, spec: ModelSpec, prepared: Train | Tune, problem: Problem, number: int, seed: int
    ) -> None:
        self.arena, self.spec, self.prepared, self.problem = arena, spec, prepared, problem
        self.number, self.seed = number, seed
        pool = [arena.pool] if spec.entry.external != "none" else []
        super().__init__(arena.corpus, (spec.name, spec.identity, problem, number, seed), prepared, *pool)
        self.is_showcase = (spec.name, problem, number) == ("abstraction-memory", Problem(5), 0)

    def data_key(self) -> str:
        return self.corpus.content("test")

    @property
    def stored(self) -> Path:
        folder = self.space.root / "trained" / f"{self.spec.name}-{self.result_key}"
        return folder if self.is_showcase else self.path

    @property
    def path(self) -> Path:
        return self.stored / "scores.json" if self.is_showcase else super().path

    def compute(self) -> dict[str, Any]:
        part, device, shot = self.corpus.part("test"), self.space.start_torch(), self.problem.shot
        way = self.problem.way or all_ways(part, shot)
        if reason := self.prepared.result.get("unusable") or shortfall(part.sizes, way, shot):
            return {"blank": reason, "way": way}
        drawn = support_set(part, "test", way, shot, self.number, self.seed)
        result: dict[str, Any] = {"way": way, "queries": drawn.query.size}
        if isinstance(self.prepared, Train):
            return result | {"accuracies": self._episodic(self.prepared, part, drawn, device)}
        pool = None
        if self.spec.entry.external != "none":
            from pipeline.experiments.external_pool import ExternalPool

            source = self.problem.labels or self.arena.label_source
            if not (size := min(MAX_VOCABULARY, len(self.arena.pool.result["vocabulary"][source]))):
                return {"blank": f"the external memory has no {source} labels", "way": way}
            result["vocabulary"] = -(-size // 6) if self.problem.small_vocabulary else size
            pool = ExternalPool(self.arena.pool, source, device, result["vocabulary"])
            if self.spec.entry.external == "shuffled":
                pool.shuffle_labels(np.random.default_rng([self.seed, self.number]))
        return result | self._fitted(part, drawn, pool, device)

    def _episodic(self, train: Train, part: "Clips", drawn: Drawn, device: str) -> list[float]:
        from pipeline.evaluation.evaluator import embed_clips, is_correct

        method, n_supports = train.load(device), drawn.support.size
        videos = np.concatenate([drawn.support[0], drawn.query[0]])
        places = np.arange(len(videos))[None]
        local = drawn._replace(support=places[:, :n_supports], query=places[:, n_supports:])
        return [
            100 * is_correct(method, embed_clips(method, part.subset(videos), device), local, device).mean()
        ]

    def _fitted(
        self, part: "Clips", drawn: Drawn, pool: "ExternalPool | None", device: str
    ) -> dict[str, Any]:
        import torch

        from pipeline.evaluation.checkpoints import build, seeded

        settings = replace(self.spec.settings, **self.prepared.result["chosen"])
        support, queries = fitting_inputs(part, drawn, pool, device)
        check_slots(self.spec.name, settings, support.n_way)
        if getattr(settings, "steps", 0):
            log.info(
                "Fitting %s: %d-way %d-shot, draw %d.",
                self.spec.name,
                support.n_way,
                self.problem.shot,
                self.number + 1,
            )
        method = build(self.spec.entry.target, self.corpus.dim, settings, self.seed, device)
        with seeded(self.seed, self.number):
            method.fit(support, torch.Generator().manual_seed(self.seed + self.number))
        predictions = method.predict(queries).argmax(-1).cpu().numpy().reshape(-1, len(queries))
        result = {"accuracies": (100 * (predictions == drawn.answers).mean(1)).tolist()}
        if self.is_showcase and pool:
            self._save(method, [part.labels[video] for video in drawn.support[0, : support.n_way]], pool)
            shown = np.linspace(0, len(queries) - 1, SHOWN_QUERIES).astype(int)
            result["matches"] = self._matches(
                method, queries[shown], part.subset(drawn.query[0, shown]), pool
            )
        return result

    def _save(self, method: Any, classes: list[str], pool: "ExternalPool") -> None:
        from pipeline.evaluation.checkpoints import MODEL_FILE, save_tensors

        layers = {"n_way": len(classes), "label_dim": pool.label_dim}
        about = {"name": self.spec.name, "dim": method.dim, "settings": method.settings, "layers": layers}
        save_tensors(self.stored / MODEL_FILE, method.state_dict(), classes=classes, **about)

    def _matches(
        self, method: Any, queries: Any, shown: "Clips", pool: "ExternalPool"
    ) -> list[dict[str, Any]]:
        """Figure 4: the three external items that each query reads most."""
        import torch

        rows = pool.sample_rows(method.settings.external_slots, torch.Generator().manual_seed(self.seed))
        top = method.external_attention(queries, pool.pairs(rows)).topk(min(3, len(rows)))
        entries = self.arena.pool.entries
        return [
            {
                "query": video,
                "label": label,
                "matches": [
                    {"id": entries[row].id, "label": ", ".join(pool.names_of(row)), "weight": weight}
                    for row, weight in zip(rows[slots], weights, strict=True)
                ],
            }
            for video, label, slots, weights in zip(
                shown.ids, shown.labels, top.indices.tolist(), top.values.tolist(), strict=True
            )
        ]
