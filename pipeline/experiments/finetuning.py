"""Fine-tune ResNet-50 on the training classes, on RGB and on flow, and cache what each then sees."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from features.errors import DamagedError, UserError
from features.manifest import Entry, Manifest
from features.recipe import RESNET50, Recipe
from features.storage import digest, holds, read_record, record_text, write_file
from pipeline.caching.dataset import Dataset
from pipeline.caching.whole_caches import is_whole
from pipeline.experiments.settings import Schedule
from pipeline.experiments.split import require_split
from pipeline.runtime.jobs import Job
from pipeline.runtime.messages import log

if TYPE_CHECKING:
    from pipeline.experiments.backbone_training import BackboneTrainer

STREAMS = ("rgb", "flow")
COMMAND = "fewshot-video fine-tune"


def training_entries(manifest: Manifest) -> list[Entry]:
    elsewhere = {entry.fingerprint for entry in manifest.entries if entry.part != "train"} | {""}
    return [
        entry for entry in manifest.entries if entry.part == "train" and entry.fingerprint not in elsewhere
    ]


def link_path(dataset: Dataset) -> Path:
    """Records the latest fine-tuning of these training videos."""
    manifest = dataset.manifest
    return dataset.space.root / "finetuned" / f"{digest(manifest.recipe, training_entries(manifest))}.json"


def can_be_finetuned(recipe: Recipe) -> bool:
    return recipe.backbone.name == RESNET50


def latest_finetuning(dataset: Dataset) -> dict[str, Any]:
    """Its recipes by stream, and its schedule; empty if there is none. FineTune mends a damaged record."""
    with suppress(FileNotFoundError, DamagedError):
        if can_be_finetuned(dataset.manifest.recipe):
            return read_record(link_path(dataset))
    return {}


def finetuned_datasets(dataset: Dataset) -> dict[str, Dataset]:
    """By stream, those that cover today's validation and test videos."""
    recipes = latest_finetuning(dataset).get("recipes", {})
    manifests = {
        stream: _seen_through(dataset, Recipe.from_record(recipe)) for stream, recipe in recipes.items()
    }
    return {
        stream: Dataset(dataset.space, seen)
        for stream, seen in manifests.items()
        if is_whole(dataset.space, seen)
    }


def _seen_through(dataset: Dataset, recipe: Recipe) -> Manifest:
    return replace(dataset.manifest.variant(recipe, "val", "test"), origin={})


class FineTuneBackbone(Job):
    def __init__(self, whole: FineTuning, stream: str) -> None:
        self.space, self.whole, manifest = whole.space, whole, whole.dataset.manifest
        start = replace(manifest.recipe.backbone, flow=stream == "flow")
        # bf16 is measured on the hub's weights only.
        precision = manifest.recipe.precision.replace("bf16", "fp32")
        self.start = replace(manifest.recipe, backbone=start, precision=precision)
        self.entries = training_entries(manifest)
        self.key = digest(replace(self.start, precision=""), self.entries, whole.schedule)
        self.path = self.space.root / "finetuned" / f"{stream}-{self.key}.safetensors"
        self.recipe = replace(self.start, backbone=replace(start, weights=f"finetuned {self.key}"))

    def needs(self) -> list[Job]:
        return [self.whole.estimate]

    def done(self) -> bool:
        return self.path.exists()

    def work(self) -> None:
        self.trainer().train()

    def trainer(self) -> BackboneTrainer:
        from pipeline.experiments.backbone_training import BackboneTrainer

        return BackboneTrainer(self.whole.dataset, self.entries, self.start, self.whole.schedule, self.path)


class Estimate(Job):
    """Say how long fine-tuning will take, before any of it starts."""

    def __init__(self, whole: FineTuning) -> None:
        self.space, self._whole = whole.space, whole
        self.key = digest(whole.dataset.key, whole.schedule)
        self._said = self.space.lock(f"estimated-{self.key}")  # swept when the next run starts

    def done(self) -> bool:
        return self._said.exists()

    def work(self) -> None:
        seconds = sum(job.trainer().seconds_left() for job in self._whole.trainings if not job.done())
        took = f"{seconds / 3600:.1f} hours" if seconds > 5400 else f"{seconds / 60:.0f} minutes"
        log.info("Fine-tuning and extraction should take about %s here. Stop at any time: it resumes.", took)
        self._said.touch()


class FineTuning(Job):
    def __init__(self, dataset: Dataset, schedule: Schedule) -> None:
        require_split(dataset.manifest)
        if not can_be_finetuned(recipe := dataset.manifest.recipe):
            raise UserError(
                f"FineTune trains {RESNET50}, as the CMN paper does, and these are other features "
                f"({recipe.describe()}). Pass --backbone {RESNET50}, both here and to EvaluateAll."
            )
        if len({entry.label for entry in training_entries(dataset.manifest)}) < 2:
            raise UserError(
                "Fine-tuning needs videos of two or more training classes. Check --videos and --split."
            )
        self.space, self.dataset, self.schedule = dataset.space, dataset, schedule
        self.estimate = Estimate(self)
        self.trainings = [FineTuneBackbone(self, stream) for stream in STREAMS]
        self._caches = [
            Dataset(self.space, _seen_through(dataset, job.recipe), dataset.files, job.path, after=job)
            for job in self.trainings
        ]
        recipes = {stream: job.recipe for stream, job in zip(STREAMS, self.trainings, strict=True)}
        self._link = record_text(recipes=recipes, schedule=schedule)
        self.key = digest(self._link, [cache.key for cache in self._caches])

    def needs(self) -> list[Dataset]:
        return self._caches

    def done(self) -> bool:
        return all(cache.done() for cache in self._caches) and holds(link_path(self.dataset), self._link)

    def work(self) -> None:
        write_file(link_path(self.dataset), self._link)

    def outputs(self) -> dict[str, Path]:
        return {f"{stream}_weights": job.path for stream, job in zip(STREAMS, self.trainings, strict=True)}

    def report(self) -> None:
        kept = [*(job.path for job in self.trainings), *(cache.path for cache in self._caches)]
        self.space.note_use("finetune", [link_path(self.dataset), *kept])
        log.info("The fine-tuned caches are built. EvaluateAll now fills their four rows.")
