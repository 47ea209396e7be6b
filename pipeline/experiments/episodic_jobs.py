"""Train an episodic method once, score it on the shared episodes, and look inside it."""

from pathlib import Path
from typing import Any

import numpy as np

from pipeline.evaluation import statistics
from pipeline.evaluation.sampling import shared_episodes, shortfall
from pipeline.evaluation.specs import ModelSpec
from pipeline.experiments.corpus import Corpus
from pipeline.experiments.results import ResultJob

SHOTS = (1, 2, 3, 4, 5)


class Train(ResultJob):
    def __init__(self, corpus: Corpus, spec: ModelSpec, seed: int) -> None:
        super().__init__(corpus, (spec.name, spec.identity, seed))
        self.spec, self.seed = spec, seed

    def data_key(self) -> str:
        return self.corpus.content("train", "val")

    @property
    def stored(self) -> Path:
        return self.space.root / "trained" / f"{self.spec.name}-{self.result_key}"

    @property
    def path(self) -> Path:
        return self.stored / "training.json"

    def compute(self) -> dict[str, Any]:
        from pipeline.evaluation.checkpoints import MODEL_FILE, save_tensors
        from pipeline.evaluation.trainer import Trainer

        corpus, device = self.corpus, self.space.start_torch()
        checkpoint, seconds = self.stored / "checkpoint.safetensors", self.space.machine.checkpoint_seconds
        trainer = Trainer(
            self.spec, corpus.part("train"), corpus.part("val"), self.seed, device, checkpoint, seconds
        )
        method, history = trainer.run(corpus.dim)
        recipe = corpus.dataset.manifest.recipe
        about = {"name": self.spec.name, "dim": corpus.dim, "settings": method.settings, "recipe": recipe}
        save_tensors(self.stored / MODEL_FILE, method.state_dict(), **about)
        checkpoint.unlink(missing_ok=True)
        return history | about

    def load(self, device: str) -> Any:
        from pipeline.evaluation.checkpoints import load_model

        return load_model(self.stored, device, self.spec.entry.target)


class Score(ResultJob):
    """One model at 1 to 5 shots."""

    def __init__(self, train: Train, part: str, way: int, episodes: int, seed: int) -> None:
        self.train, self.part, self.way, self.seed = train, part, way, seed
        self.episodes = min(episodes, getattr(train.spec.settings, "max_episodes", episodes))
        super().__init__(train.corpus, (part, way, self.episodes, seed), train)

    def data_key(self) -> str:
        return self.corpus.content(self.part)

    def compute(self) -> dict[str, Any]:
        from pipeline.evaluation.evaluator import embed_clips, is_correct

        part, device = self.corpus.part(self.part), self.space.start_torch()
        blanks = {n: self.train.result.get("unusable") or shortfall(part.sizes, self.way, n) for n in SHOTS}
        cells: dict[str, Any] = {str(shot): {"blank": reason} for shot, reason in blanks.items() if reason}
        shots = [shot for shot in SHOTS if not blanks[shot]]
        if shots:
            method = self.train.load(device)
            bank = embed_clips(method, part, device, self.episodes * len(shots))
        for shot in reversed(shots):  # the largest first: a table built for it serves the rest
            drawn = shared_episodes(part.sizes, self.part, self.way, shot, self.episodes, self.seed)
            correct = is_correct(method, bank, drawn, device)[:, 0]
            asked = part.classes[drawn.query[:, 0]]
            members = np.concatenate([drawn.support, drawn.query], 1)
            cells[str(shot)] = {
                "correct": statistics.pack(correct),
                "video_ci95": statistics.video_interval(correct, members, part.classes),
                "by_class": {part.class_names[c]: 100 * correct[asked == c].mean() for c in np.unique(asked)},
            }
        return cells


class Inspect(ResultJob):
    """What the report's pictures of a trained CMN show."""

    WAY, SHOT, VIDEOS = 5, 3, 3

    def __init__(self, train: Train, seed: int) -> None:
        super().__init__(train.corpus, seed, train)
        self.train, self.seed = train, seed

    def data_key(self) -> str:
        return self.corpus.content("test")

    def compute(self) -> dict[str, Any]:
        import torch

        from pipeline.evaluation.evaluator import embed_clips
        from pipeline.evaluation.trainer import largest_shot

        part, device = self.corpus.part("test"), self.space.start_torch()
        if not (shot := largest_shot(part, self.WAY, self.SHOT)):
            return {}
        drawn = shared_episodes(part.sizes, "test", self.WAY, shot, 1, self.seed)
        episode = part.subset([*drawn.support[0], *drawn.query[0]])
        method = self.train.load(device)
        bank, order = embed_clips(method, episode, device), torch.arange(len(episode), device=device)[None]
        labels = torch.from_numpy(drawn.support_labels).to(device)
        with torch.no_grad():
            # A later write may evict an earlier one, so each step is read off a memory that ends with it.
            memories = [method.remember(bank, order[:, :n], labels[:n]) for n in range(1, len(episode))]
            memory, blends = memories[-1]
            slot = int(
                memory.read(bank.compare(order[:, -1:], order[:, :-1], left="key", right="parts")).argmax()
            )
            attention = [
                method.attention(*episode.batch([n], device))[0].tolist() for n in range(self.VIDEOS)
            ]
        return {
            "videos": episode.ids,
            "labels": episode.labels,
            "slots": [int(state.slot_of[0, -1]) for state, _ in memories],
            "blends": blends[0].tolist(),
            "nearest_slot": slot,
            "prediction": episode.labels[int(memory.values[0, slot])],
            "attention": attention,
        }
