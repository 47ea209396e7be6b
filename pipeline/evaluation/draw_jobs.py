"""Score on a few support sets with many queries each, for methods that train on every one."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from features.errors import UserError
from pipeline.evaluation.arenas import Arena
from pipeline.evaluation.episodic_jobs import Train
from pipeline.evaluation.results import ResultJob
from pipeline.evaluation.sampling import Drawn, shared_episodes, shortfall
from pipeline.evaluation.specs import ModelSpec
from pipeline.workspace import log

if TYPE_CHECKING:
    from models.fitted import Support
    from pipeline.evaluation.external_pool import ExternalPool
    from pipeline.evaluation.parts import Part

MAX_WAY, MAX_QUERIES, MAX_VOCABULARY = 100, 200, 6000  # as in the paper
TUNING_DRAWS, TUNING_SHOT, SHOWN_QUERIES = 2, 5, 4


@dataclass(frozen=True)
class Problem:
    shot: int
    way: int | None = None  # None for all the novel classes
    labels: str = ""  # "given" or "machine"; "" for given ones where there are any
    small_vocabulary: bool = False  # a sixth of the labels, as 1,000 are of the paper's 6,000


def support_set(part: "Part", name: str, way: int, shot: int, number: int, seed: int) -> Drawn:
    """The supports of one of the shared episodes, with the rest of its classes as queries."""
    drawn = shared_episodes(part.sizes, name, way, shot, number + 1, seed)
    support = drawn.support[number]
    rest = [np.setdiff1d(np.flatnonzero(part.classes == c), support) for c in part.classes[support[:way]]]
    rest = [videos[:MAX_QUERIES] for videos in rest]
    answers = np.repeat(np.arange(way), [len(videos) for videos in rest])
    return Drawn(support[None], drawn.support_labels, np.concatenate(rest)[None], answers[None])


def all_ways(part: "Part", shot: int) -> int:
    return max(2, min(MAX_WAY, int((part.sizes > shot).sum())))


def fitting_inputs(
    part: "Part", drawn: Drawn, pool: "ExternalPool | None", device: str
) -> "tuple[Support, Any]":
    import torch

    from models.fitted import Support

    support, queries = (part.subset(videos[0]).pooled(device) for videos in (drawn.support, drawn.query))
    return Support(support, torch.from_numpy(drawn.support_labels).to(device), pool), queries


class Tune(ResultJob):
    """Choose a fitted method's searched settings and its number of steps, on the validation classes."""

    def __init__(self, arena: Arena, spec: ModelSpec, seed: int) -> None:
        pool = [arena.pool] if spec.entry.external != "none" else []
        super().__init__(arena.corpus, (spec.identity, seed), *pool)
        self.arena, self.spec, self.seed = arena, spec, seed

    def data_key(self) -> str:
        return self.corpus.content("val")

    def compute(self) -> dict[str, Any]:
        from pipeline.evaluation.external_pool import ExternalPool
        from pipeline.evaluation.trainer import candidates, largest_shot

        part, device = self.corpus.part("val"), self.space.start_torch()
        shot = largest_shot(part, all_ways(part, 1), TUNING_SHOT)
        has_steps = hasattr(self.spec.settings, "steps")
        if not shot or not (has_steps or self.spec.search):
            return {"chosen": {}}
        log.info("Choosing the settings of %s on the validation classes.", self.spec.name)
        pool = ExternalPool(self.arena.pool, self.arena.label_source, device) if self.inputs else None
        if pool:
            pool.leave_out(self.arena.tuning_rows())
        draws = [support_set(part, "val", all_ways(part, 1), shot, n, self.seed) for n in range(TUNING_DRAWS)]
        trials = [(*fitting_inputs(part, drawn, pool, device), drawn.answers[0]) for drawn in draws]

        def untrained(settings: Any) -> tuple[float, float]:
            return _merit(
                self._curve(replace(settings, steps=0) if has_steps else settings, trials, device)[0]
            )

        settings = max(candidates(self.spec), key=untrained) if self.spec.search else self.spec.settings
        chosen = {name: getattr(settings, name) for name in self.spec.search}
        if not has_steps:
            return {"chosen": chosen}
        curve = self._curve(settings, trials, device)
        step = max(curve, key=_merit)["step"]
        return {"chosen": chosen | {"steps": step}, "curve": curve, "chosen_step": step}

    def _curve(self, settings: Any, trials: list[Any], device: str) -> list[dict[str, Any]]:
        import torch

        from pipeline.evaluation.checkpoints import build, seeded

        points: dict[int, list[tuple[float, float]]] = {}
        for number, (support, queries, answers) in enumerate(trials):
            _check_slots(self.spec.name, settings, support.n_way)
            method = build(self.spec.entry.target, self.corpus.dim, settings, self.seed, device)
            generator, truth = torch.Generator().manual_seed(self.seed), torch.from_numpy(answers)
            with seeded(self.seed, number):
                for step in method.fit_stepwise(support, generator):
                    if step == 0 or step % settings.validate_every == 0 or step == settings.steps:
                        scores = method.predict(queries).cpu().view(-1, len(truth), support.n_way)
                        loss = torch.nn.functional.cross_entropy(scores.mT, truth.expand(len(scores), -1))
                        accuracy = 100 * (scores.argmax(-1) == truth).double().mean()
                        points.setdefault(step, []).append((float(accuracy), float(loss)))
        means = {step: np.mean(values, 0) for step, values in points.items()}
        return [
            {"step": step, "accuracy": accuracy, "loss": loss} for step, (accuracy, loss) in means.items()
        ]


class Draw(ResultJob):
    """One model on one support set."""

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
            from pipeline.evaluation.external_pool import ExternalPool

            source = self.problem.labels or self.arena.label_source
            if not (size := min(MAX_VOCABULARY, len(self.arena.pool.result["vocabulary"][source]))):
                return {"blank": f"the external memory has no {source} labels", "way": way}
            result["vocabulary"] = -(-size // 6) if self.problem.small_vocabulary else size
            pool = ExternalPool(self.arena.pool, source, device, result["vocabulary"])
            if self.spec.entry.external == "shuffled":
                pool.shuffle_labels(np.random.default_rng([self.seed, self.number]))
        return result | self._fitted(part, drawn, pool, device)

    def _episodic(self, train: Train, part: "Part", drawn: Drawn, device: str) -> list[float]:
        from pipeline.evaluation.evaluator import embed_part, is_correct

        method, n_supports = train.load(device), drawn.support.size
        videos = np.concatenate([drawn.support[0], drawn.query[0]])
        places = np.arange(len(videos))[None]
        local = drawn._replace(support=places[:, :n_supports], query=places[:, n_supports:])
        return [
            100 * is_correct(method, embed_part(method, part.subset(videos), device), local, device).mean()
        ]

    def _fitted(self, part: "Part", drawn: Drawn, pool: "ExternalPool | None", device: str) -> dict[str, Any]:
        import torch

        from pipeline.evaluation.checkpoints import build, seeded

        settings = replace(self.spec.settings, **self.prepared.result["chosen"])
        support, queries = fitting_inputs(part, drawn, pool, device)
        _check_slots(self.spec.name, settings, support.n_way)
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
        self, method: Any, queries: Any, shown: "Part", pool: "ExternalPool"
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


def _merit(point: dict[str, Any]) -> tuple[float, float]:
    return round(point["accuracy"], 6), -point["loss"]


def _check_slots(name: str, settings: Any, way: int) -> None:
    if getattr(settings, "slots", way) < way:
        raise UserError(f"{name} has {settings.slots} slots for {way} classes. Raise its slots.")
