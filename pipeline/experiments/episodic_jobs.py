"""Train an episodic method once, score it on the shared episodes, and look inside it."""

from pathlib import Path
from typing import Any

from pipeline.evaluation.protocols import Protocol
from pipeline.evaluation.specs import ModelSpec
from pipeline.experiments.split import Split, SplitJob


class Train(SplitJob):
    def __init__(self, split: Split, spec: ModelSpec, seed: int) -> None:
        super().__init__(split, (spec.name, spec.settings, spec.search, seed), spec.code)
        self.spec, self.seed = spec, seed

    def data_key(self) -> str:
        return self.split.content("train", "val")

    @property
    def stored(self) -> Path:
        return self.space.root / "trained" / f"{self.spec.name}-{self.result_key}"

    @property
    def path(self) -> Path:
        return self.stored / "training.json"

    def compute(self) -> dict[str, Any]:
        from pipeline.evaluation.checkpoints import MODEL_FILE, model_record, save_tensors
        from pipeline.evaluation.trainer import Trainer

        split, device = self.split, self.space.start_torch()
        checkpoint, seconds = self.stored / "checkpoint.safetensors", self.space.machine.checkpoint_seconds
        trainer = Trainer(
            self.spec, split.clips("train"), split.clips("val"), self.seed, device, checkpoint, seconds
        )
        method, history = trainer.run(split.dim)
        about = model_record(self.spec, method) | {"recipe": split.manifest("train").recipe}
        save_tensors(self.stored / MODEL_FILE, method.state_dict(), **about)
        checkpoint.unlink(missing_ok=True)
        return history | about

    def load(self, device: str) -> Any:
        from pipeline.evaluation.checkpoints import load_model

        return load_model(self.stored, device, self.spec.method.file)


class Score(SplitJob):
    """One model under some protocols that differ only in their shots."""

    def __init__(self, train: Train, protocols: tuple[Protocol, ...], episodes: int) -> None:
        self.train, self.protocols, self._part = train, protocols, protocols[0].part
        self._count = protocols[0].count(
            min(episodes, getattr(train.spec.settings, "max_episodes", episodes))
        )
        super().__init__(train.split, (protocols, self._count), "", train)

    def data_key(self) -> str:
        return self.split.content(self._part)

    def compute(self) -> dict[str, Any]:
        from pipeline.evaluation.scoring import score_protocols

        clips, device = self.split.clips(self._part), self.space.start_torch()
        if reason := self.train.result.get("unusable"):
            return {"cells": [{"way": p.ways(clips.sampler), "blank": reason} for p in self.protocols]}
        if not clips:
            return {"cells": [{"way": p.way, "blank": p.shortfall(clips.sampler)} for p in self.protocols]}
        method = self.train.load(device)
        cells = score_protocols(method, clips, self.protocols, self._count, device)
        diagnose = getattr(method, "diagnose", None)
        diagnostics = diagnose(clips.batches(device)) if diagnose else {}
        has_names = bool(clips.name_vectors) if method.uses_names else None
        return {"cells": cells, "diagnostics": diagnostics, "has_names": has_names}

    def cell(self, protocol: Protocol) -> dict[str, Any]:
        return self.result["cells"][self.protocols.index(protocol)]


class Inspect(SplitJob):
    """What the report's pictures of a trained CMN show."""

    def __init__(self, train: Train, seed: int) -> None:
        super().__init__(train.split, seed, "", train)
        self._train, self._seed = train, seed

    def data_key(self) -> str:
        return self.split.content("test")

    def compute(self) -> dict[str, Any]:
        from pipeline.evaluation.inspection import favourite_frames, memory_episode

        clips, device = self.split.clips("test"), self.space.start_torch()
        method = self._train.load(device)
        if self._train.result.get("unusable") or not (
            episode := memory_episode(method, clips, self._seed, device)
        ):
            return {}
        return {"episode": episode, "favourites": favourite_frames(method, clips, device)}
