"""Fine-tune ResNet-50 on the training classes, on RGB and on flow, and cache what each then sees."""

from dataclasses import replace
from pathlib import Path

from features.errors import UserError
from features.manifest import Entry, Manifest
from features.recipe import RESNET50, Backbone, Recipe
from features.storage import digest, holds, read_record, record_text, write_file
from pipeline.caching.dataset import Dataset
from pipeline.caching.selection import is_whole
from pipeline.experiments.corpus import require_split
from pipeline.experiments.settings import Schedule
from pipeline.runtime.jobs import Job
from pipeline.runtime.workspace import log

STREAMS = ("rgb", "flow")
COMMAND = "luigi --module tasks FineTune"


def training_entries(manifest: Manifest) -> list[Entry]:
    elsewhere = {entry.fingerprint for entry in manifest.entries if entry.part != "train"} | {""}
    return [
        entry for entry in manifest.entries if entry.part == "train" and entry.fingerprint not in elsewhere
    ]


def link_path(dataset: Dataset) -> Path:
    """Records the latest fine-tuning of these training videos."""
    manifest = dataset.manifest
    return dataset.space.root / "finetuned" / f"{digest(manifest.recipe, training_entries(manifest))}.json"


def finetuned_datasets(dataset: Dataset) -> dict[str, Dataset]:
    """By stream, those that cover today's validation and test videos."""
    link = link_path(dataset)
    recipes = read_record(link)["recipes"] if link.exists() else {}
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
    def __init__(self, whole: "FineTuning", stream: str) -> None:
        self.space, self.whole, manifest = whole.space, whole, whole.dataset.manifest
        is_resnet = manifest.recipe.backbone.name == RESNET50
        start = replace(manifest.recipe.backbone if is_resnet else Backbone(), flow=stream == "flow")
        self.start_weights = Path(manifest.origin["weights"]) if start.weights else None
        self.start = replace(manifest.recipe, backbone=start)
        self.entries = training_entries(manifest)
        self.key = digest(replace(self.start, precision=""), self.entries, whole.schedule)
        self.path = self.space.root / "finetuned" / f"{stream}-{self.key}.safetensors"
        self.recipe = replace(self.start, backbone=replace(start, weights=f"finetuned {self.key}"))

    def needs(self) -> list[Job]:
        return [self.whole.estimate]

    def done(self) -> bool:
        return self.path.exists()

    def work(self) -> None:
        from pipeline.experiments.backbone_training import BackboneTrainer

        BackboneTrainer(self).train()


class Estimate(Job):
    """Say how long fine-tuning will take, before any of it starts."""

    def __init__(self, whole: "FineTuning") -> None:
        self.space, self._whole = whole.space, whole
        self.key = digest(whole.dataset.key, whole.schedule)
        self._said = self.space.lock(f"estimated-{self.key}")  # swept when the next run starts

    def done(self) -> bool:
        return self._said.exists()

    def work(self) -> None:
        from pipeline.experiments.backbone_training import BackboneTrainer

        seconds = sum(BackboneTrainer(job).seconds_left() for job in self._whole.trainings if not job.done())
        took = f"{seconds / 3600:.1f} hours" if seconds > 5400 else f"{seconds / 60:.0f} minutes"
        log.info("Fine-tuning and extraction should take about %s here. Stop at any time: it resumes.", took)
        self._said.touch()


class FineTuning(Job):
    def __init__(self, dataset: Dataset, schedule: Schedule) -> None:
        require_split(dataset)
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

    def report(self) -> None:
        kept = [*(job.path for job in self.trainings), *(cache.path for cache in self._caches)]
        self.space.note_use("finetune", [link_path(self.dataset), *kept])
        log.info("The fine-tuned caches are built. EvaluateAll now fills their four rows.")
