"""Choose the settings of a method that trains on each support set."""

from dataclasses import replace
from typing import Any

import numpy as np

from pipeline.evaluation.sampling import TangledGroupsError
from pipeline.evaluation.specs import ModelSpec
from pipeline.evaluation.support_sets import check_slots, fitting_inputs
from pipeline.experiments.split import Split, SplitJob
from pipeline.runtime.messages import log

TUNING_DRAWS, TUNING_SHOT = 2, 5


class Tune(SplitJob):
    """Choose a fitted method's searched settings and its number of steps, on the validation classes."""

    def __init__(self, split: Split, spec: ModelSpec, seed: int) -> None:
        self.spec, self.seed, self._uses_memory = spec, seed, spec.method.external != "none"
        settings = (spec.name, spec.settings, spec.search, seed)
        super().__init__(split, settings, spec.code, *([split.memory] if self._uses_memory else []))

    def data_key(self) -> str:
        return self.split.content("val")

    def compute(self) -> dict[str, Any]:
        from pipeline.evaluation.trainer import candidates

        clips, device = self.split.clips("val"), self.space.start_torch()
        way = clips.sampler.all_ways(1)
        shot = clips.sampler.largest_shot(way, TUNING_SHOT)
        has_steps = hasattr(self.spec.settings, "steps")
        if not shot or not (has_steps or self.spec.search):
            return {"chosen": {}}
        log.info("Choosing the settings of %s on the validation classes.", self.spec.name)
        memory = self.split.open_memory(device, for_tuning=True) if self._uses_memory else None
        try:
            draws = [clips.sampler.support_set("val", way, shot, n, self.seed) for n in range(TUNING_DRAWS)]
        except TangledGroupsError as error:
            return {"chosen": {}, "unusable": f"in the validation classes, {error}"}
        trials = [(*fitting_inputs(clips, drawn, memory, device), drawn.answers[0]) for drawn in draws]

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
            method = build(self.spec.method.target, self.split.dim, settings, self.seed, device)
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
