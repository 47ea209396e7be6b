"""python -m benchmarks.external_reads WORKDIR IMAGES EXTERNAL: whether the abstraction memory's reads matter.

It runs at 1 shot, on the classes held out of the external memory, and never on the novel images.
"""

import sys

import numpy as np
import torch
from torch import Tensor

from models.fitted import Pairs, Support
from models.pooling import unit
from pipeline.evaluation.checkpoints import build, seeded
from pipeline.evaluation.specs import Catalogue
from pipeline.evaluation.support_sets import fitting_inputs
from pipeline.experiments.choosing import image_splits
from pipeline.experiments.settings import Evaluation
from pipeline.runtime.settings import Machine, resolve
from pipeline.runtime.workspace import Workspace

Trial = tuple[Support, Tensor, Tensor]  # with its queries and their answers
SMALL = {"hidden": 256, "slots": 100, "steps": 30}
DRAWS, FITTED_DRAWS, SHARPNESS = 6, 2, 20


def main(workdir: str, images: str, external: str) -> None:
    space, evaluation = Workspace(resolve(Machine, {"workdir": workdir})), Evaluation()
    split = image_splits(space, {"images": images, "external": external}, evaluation, evaluation.text_model)[
        0
    ]
    split.memory.run_with_needs()
    clips, memory = split.clips("val"), split.open_memory("cpu", for_tuning=True)
    draws = [clips.sampler.support_set("val", clips.sampler.all_ways(1), 1, n, 0) for n in range(DRAWS)]
    trials = [(*fitting_inputs(clips, one, memory, "cpu"), torch.from_numpy(one.answers[0])) for one in draws]
    _signal(memory.pairs(memory.rows), trials)
    fitted = trials[:FITTED_DRAWS]
    _training("With the memory", fitted)
    _training("With six times the persistence", fitted, persistence=0.3)
    _training("Without it", [(Support(s.features, s.labels), *rest) for s, *rest in fitted])  # type: ignore[misc]
    memory.shuffle_labels(np.random.default_rng(0))
    _training("With its labels shuffled", fitted)


def _signal(memory: Pairs, trials: list[Trial]) -> None:
    keys, labels = memory.centred(memory.keys), memory.values - memory.values.mean(0)

    def attention(features: Tensor) -> Tensor:
        return (SHARPNESS * memory.centred(features) @ keys.T).softmax(1)

    def accuracy(feature: float, key: float, label: float) -> str:
        def embed(x: Tensor) -> Tensor:
            looks = feature * memory.centred(x) + key * unit(attention(x) @ keys)
            return unit(torch.cat([looks, label * unit(attention(x) @ labels)], 1))

        right = [_percent(embed(queries) @ embed(s.features).T, answers) for s, queries, answers in trials]
        return f"{np.mean(right):.1f}"

    queries = trials[0][1]
    uncentred = (SHARPNESS * queries @ memory.keys.T).softmax(1).amax(1).mean()
    print(f"Strongest weight: {attention(queries).amax(1).mean():.2f}; uncentred, {uncentred:.2f}")
    print(f"Nearest neighbour by features: {accuracy(1, 0, 0)}; by read labels alone: {accuracy(0, 0, 1)}")
    for weight in (0.1, 0.25, 0.5, 1):
        print(
            f"Features and {weight} × read keys: {accuracy(1, weight, 0)}; labels: {accuracy(1, 0, weight)}"
        )


def _training(title: str, trials: list[Trial], **settings: float) -> None:
    spec, curve = Catalogue().spec("abstraction-memory", **SMALL, **settings), {}  # type: ignore[var-annotated]
    for support, queries, answers in trials:
        method = build(spec.method.target, queries.shape[1], spec.settings, 0, "cpu")
        with seeded(0):
            for step in method.fit_stepwise(support, torch.Generator().manual_seed(0)):
                if step % 10 == 0:
                    curve.setdefault(step, []).append(_percent(method.predict(queries), answers))
    gradients = {
        name: torch.nn.utils.get_total_norm([p.grad for p in part.parameters() if p.grad is not None])
        for name, part in method.named_children()
    }
    print(f"{title}:", ", ".join(f"{np.mean(values):.1f} at step {step}" for step, values in curve.items()))
    print("  last gradient:", ", ".join(f"{name} {norm:.2g}" for name, norm in gradients.items()), flush=True)


def _percent(scores: Tensor, answers: Tensor) -> float:
    return 100 * float((scores.argmax(1) == answers).double().mean())


if __name__ == "__main__":
    main(*sys.argv[1:])
