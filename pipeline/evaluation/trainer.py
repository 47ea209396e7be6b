"""Choose an episodic method's searched settings, then train it, stopping early on the validation classes."""

import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from features.errors import DamagedError, UserError
from models.episodic import Episodes, EpisodicMethod
from models.settings import Training
from pipeline.evaluation import checkpoints
from pipeline.evaluation.clips import Clips
from pipeline.evaluation.evaluator import embed_clips, is_correct
from pipeline.evaluation.sampling import BATCH_QUERIES
from pipeline.evaluation.specs import ModelSpec
from pipeline.runtime.messages import log

VALIDATION_WAY, VALIDATION_SHOT, VALIDATION_EPISODES = 5, 5, 2000


def candidates(spec: ModelSpec) -> Iterator[Any]:
    for values in itertools.product(*spec.search.values()):
        yield replace(spec.settings, **dict(zip(spec.search, values, strict=True)))


class Validation:
    """Fixed episodes of the validation classes, at one shot and at five."""

    def __init__(self, clips: Clips, count: int, seed: int, device: str, transductive: bool = False) -> None:
        self._clips, self._device, sampler = clips, device, clips.sampler
        way = min(VALIDATION_WAY, int((sampler.room > 1).sum()))
        rng = np.random.default_rng([seed, 1000])  # not the episodes that tables on these classes report
        self.episodes = []
        for shot in sorted({1, sampler.largest_shot(way, VALIDATION_SHOT)}) if way > 1 else ():
            spare = int(np.sort(sampler.room)[-way]) - shot
            queries = way * min(BATCH_QUERIES, spare) if transductive else 1
            self.episodes.append(sampler.draw(way, shot, count, rng, queries))

    def accuracy(self, method: EpisodicMethod) -> float:
        bank = embed_clips(
            method, self._clips, self._device, sum(len(drawn.query) for drawn in self.episodes)
        )
        return 100 * float(
            np.mean([is_correct(method, bank, drawn, self._device).mean() for drawn in self.episodes])
        )


@dataclass
class Trainer:
    spec: ModelSpec
    train_clips: Clips
    validation_clips: Clips
    seed: int
    device: str
    checkpoint: Path
    checkpoint_seconds: float

    def __post_init__(self) -> None:
        count = getattr(self.spec.settings, "validation_episodes", VALIDATION_EPISODES)
        self.validation = Validation(
            self.validation_clips, count, self.seed, self.device, self.spec.method.transductive
        )

    def run(self, dim: int) -> tuple[EpisodicMethod, dict[str, Any]]:
        """The best model, and how it came about."""
        methods = (self._start(dim, settings) for settings in candidates(self.spec))
        searches = bool(self.spec.search and self.validation.episodes)
        method = max(methods, key=self.validation.accuracy) if searches else next(methods)
        history: dict[str, Any] = {
            "chosen": {name: getattr(method.settings, name) for name in self.spec.search}
        }
        if isinstance(method.settings, Training) and method.settings.steps:
            history |= self._train(method)
        return method, history

    def _start(self, dim: int, settings: object) -> EpisodicMethod:
        method = checkpoints.build(self.spec.method.target, dim, settings, self.seed, self.device)
        method.streams = self.train_clips.streams or method.streams
        if len(self.train_clips):
            with torch.no_grad():
                method.observe(self.train_clips.batches(self.device))
        return method

    def _train(self, method: EpisodicMethod) -> dict[str, Any]:
        settings, sampler = method.settings, self.train_clips.sampler
        way = min(settings.train_way, int((sampler.room > 1).sum()))
        if way < 2 or not self.validation.episodes:
            return {"unusable": "needs two train and two val classes: give --videos with a full --split"}
        queries = min(settings.train_queries, way * (int(np.sort(sampler.room)[-way]) - 1))
        shot = sampler.largest_shot(way, settings.train_shot, -(-queries // way))
        optimizer = torch.optim.Adam(method.parameters(), settings.learning_rate, fused=True)
        if saved := self._saved():
            tensors, record = saved
            checkpoints.restore_training(method, optimizer, tensors)
            curve, best = record["curve"], checkpoints.under_prefix("best", tensors)
        else:
            curve, best = [{"step": 0, "accuracy": self.validation.accuracy(method)}], _copy(method)
        saved_at = time.monotonic()
        bar = tqdm(
            desc=f"Training {self.spec.name}", initial=curve[-1]["step"], unit="step", delay=2, mininterval=2
        )
        while curve[-1]["step"] < settings.steps and len(curve) - 1 - _best(curve) < settings.patience:
            steps = range(curve[-1]["step"], min(curve[-1]["step"] + settings.validate_every, settings.steps))
            losses = [self._step(method, optimizer, step, way, shot, queries) for step in steps]
            curve.append(
                {"step": steps.stop, "accuracy": self.validation.accuracy(method), "loss": np.mean(losses)}
            )
            if _best(curve) == len(curve) - 1:
                best = _copy(method)
            if time.monotonic() - saved_at >= self.checkpoint_seconds:
                tensors = checkpoints.training_state(method, optimizer) | checkpoints.with_prefix(
                    "best", best
                )
                checkpoints.save_tensors(self.checkpoint, tensors, curve=curve)
                saved_at = time.monotonic()
            bar.set_postfix_str(f"validation {curve[-1]['accuracy']:.1f}%", refresh=False)
            bar.update(len(steps))
        bar.close()
        history = {"curve": curve, "chosen_step": curve[_best(curve)]["step"], "train_shot": shot}
        history["batch_episodes"] = settings.batch_episodes
        if hasattr(method, "evictions"):
            history["evictions"] = round(int(method.evictions) / curve[-1]["step"], 2)  # type: ignore[arg-type]
        method.load_state_dict(best)
        return history

    def _saved(self) -> tuple[dict[str, torch.Tensor], dict[str, Any]] | None:
        try:
            return checkpoints.load_tensors(self.checkpoint) if self.checkpoint.exists() else None
        except DamagedError:
            log.warning("%s is damaged, so %s trains from the start.", self.checkpoint, self.spec.name)
            return None

    def _step(
        self,
        method: EpisodicMethod,
        optimizer: torch.optim.Optimizer,
        step: int,
        way: int,
        shot: int,
        queries: int,
    ) -> float:
        """Every draw depends on the seed and step alone, so a resumed run repeats an undisturbed one."""
        rng = np.random.default_rng([self.seed, 2000, step])
        drawn = self.train_clips.sampler.draw(way, shot, method.settings.batch_episodes, rng, queries)
        videos = np.concatenate([drawn.support, drawn.query], 1)
        support, query = torch.arange(videos.size).view(videos.shape).split([way * shot, queries], 1)
        episodes = Episodes(support, torch.from_numpy(drawn.support_labels), query).to(self.device)
        frames, mask = self.train_clips.batch(videos.flatten(), self.device, rng)
        with checkpoints.seeded(self.seed, step):
            loss = method.train().loss(
                frames, mask, episodes, torch.from_numpy(drawn.answers).to(self.device)
            )
        if not loss.isfinite():
            raise UserError(f"Training {self.spec.name} diverged at step {step}. Lower its learning_rate.")
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()


def _best(curve: list[dict[str, Any]]) -> int:
    """Step 0 is a candidate, and wins a tie."""
    return int(np.argmax([point["accuracy"] for point in curve]))


def _copy(method: EpisodicMethod) -> dict[str, torch.Tensor]:
    return {name: value.clone() for name, value in method.state_dict().items()}
