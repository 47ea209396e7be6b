"""Choose the settings of a method that trains on each support set."""

from dataclasses import replace
from typing import Any

import numpy as np

from pipeline.evaluation.specs import ModelSpec
from pipeline.evaluation.support_sets import all_ways, check_slots, fitting_inputs, support_set
from pipeline.experiments.arenas import Arena
from pipeline.experiments.results import ResultJob
from pipeline.runtime.workspace import log

TUNING_DRAWS, TUNING_SHOT = 2, 5


class Tune(ResultJob):
    """Choose a fitted method's searched settings and its number of steps, on the validation classes."""

    def __init__(self, arena: Arena, spec: ModelSpec, seed: int) -> None:
        pool = [arena.pool] if spec.method.external != "none" else []
        super().__init__(arena.corpus, (spec.identity, seed), *pool)
        self.arena, self.spec, self.seed = arena, spec, seed

    def data_key(self) -> str:
        return self.corpus.content("val")

    def compute(self) -> dict[str, Any]:
        from pipeline.evaluation.trainer import candidates, largest_shot
        from pipeline.experiments.external_pool import ExternalPool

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
            check_slots(self.spec.name, settings, support.n_way)
            method = build(self.spec.method.target, self.corpus.dim, settings, self.seed, device)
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


def _merit(point: dict[str, Any]) -> tuple[float, float]:
    return round(point["accuracy"], 6), -point["loss"]
