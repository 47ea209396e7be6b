"""The jobs that fill the store: prepare a backbone, then one job for each shard."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
from tqdm import tqdm

from features.backbones.files import BackboneFiles
from features.decoding.messages import Request
from features.decoding.pool import DecodePool
from features.errors import UserError
from features.fingerprints import Fingerprints, stamp
from features.manifest import Entry
from features.recipe import Recipe
from features.shards import Extracted, Failure, inspect_shard, write_shard
from features.storage import digest, locked
from features.store import Store
from pipeline.caching.importing import read_array
from pipeline.data.collection import Collection, Item
from pipeline.jobs import Job
from pipeline.workspace import Workspace, log

CALIBRATION_FRAMES = 64
IMAGES_PER_VIDEO = 8  # image shards hold this many times more


class Files:
    """A collection whose files have been fingerprinted."""

    def __init__(self, space: Workspace, collection: Collection) -> None:
        self.collection = collection
        self.prints = Fingerprints(space.root, str(collection.root))
        self.prints.update(item.path for item in collection.items if item.path)
        self.entries = [self._entry(item) for item in collection.items]
        pairs = zip(self.entries, collection.items, strict=True)
        self.by_fingerprint = {entry.fingerprint: item for entry, item in pairs if entry.fingerprint}

    def _entry(self, item: Item) -> Entry:
        problem = item.problem or self.prints.problems.get(item.path, "")
        return Entry(item.id, item.label, item.part, "" if problem else self.prints[item.path], problem)


class FillStore(Job):
    """Extract whatever the store lacks of some entries, under one recipe."""

    def __init__(
        self, space: Workspace, files: Files, entries: list[Entry], recipe: Recipe, prepare: "PrepareBackbone"
    ) -> None:
        self.space, self.files, self.recipe, self.prepare = space, files, recipe, prepare
        store = Store(space.root, recipe)
        self._damaged = store.damaged
        for path in self._damaged:
            log.warning("The shard %s is damaged; whatever is needed of it will be extracted again.", path)
        size = space.machine.shard_size * (IMAGES_PER_VIDEO if recipe.media == "image" else 1)
        plan = store.plan((entry.fingerprint for entry in entries if entry.fingerprint), size)
        self.shards = [ExtractShard(self, path, members) for path, members in plan.items()]
        self.key = digest(recipe, list(plan))
        self._started = 0.0
        self._planned = time.time()

    def needs(self) -> list["ExtractShard"]:
        return self.shards

    def done(self) -> bool:
        return all(shard.done() for shard in self.shards) and not any(map(_is_damaged, self._damaged))

    def run(self) -> None:
        if "pool" in vars(self):
            vars(self).pop("pool").close()
        super().run()

    def work(self) -> None:
        for path in filter(_is_damaged, self._damaged):
            path.unlink(missing_ok=True)

    @cached_property
    def pool(self) -> DecodePool:
        """Stays warm from shard to shard when they run in one process."""
        backbone, precision, timeout = (
            self.prepare.backbone,
            self.recipe.precision,
            self.space.machine.timeout,
        )
        if self.prepare.uses_onnx():
            self.prepare.export()
            return DecodePool(self.space.cores, timeout, network=backbone.onnx(precision))
        from features.backbones.export import open_backbone
        from features.backbones.torch_runtime import BatchedNetwork

        network = BatchedNetwork(open_backbone(backbone), self.space.start_torch(), precision)
        return DecodePool(self.space.cores, timeout, submit=network.submit)

    def progress(self) -> tqdm:
        """A bar over all shards, whichever worker does them."""
        finished = [shard for shard in self.shards if shard.path.exists()]
        self._started = self._started or (self._planned if finished else time.time())
        bar = tqdm(
            total=sum(len(shard.members) for shard in self.shards),
            desc=f"Extracting ({self.recipe.describe()})",
            unit="image" if self.recipe.media == "image" else "video",
            smoothing=0,
            mininterval=1,
            delay=0.5,
            leave=len(finished) + 1 >= len(self.shards),
        )
        bar.n = bar.last_print_n = sum(len(shard.members) for shard in finished)
        bar.start_t = self._started
        return bar


class ExtractShard(Job):
    def __init__(self, whole: FillStore, path: Path, members: list[str]) -> None:
        self.space, self.whole, self.path, self.members = whole.space, whole, path, members
        self.key = f"{path.parent.name}-{path.stem}"

    def needs(self) -> list[Job]:
        return [self.whole.prepare]

    def done(self) -> bool:
        return inspect_shard(self.path) is not None

    def work(self) -> None:
        files, recipe = self.whole.files, self.whole.recipe
        items = [files.by_fingerprint[fingerprint] for fingerprint in self.members]
        outcomes, rows = self._outcomes(items), []
        with self.whole.progress() as bar:
            for item, fingerprint, outcome in zip(items, self.members, outcomes, strict=True):
                is_same = _stamp_or_none(item.path) == files.prints.stamp(item.path)
                changed = Failure("changed or vanished while it was being read", permanent=False)
                rows.append((item.id, fingerprint, outcome if is_same else changed))
                bar.update()
        about = {} if recipe.media == "imported" else self.whole.prepare.backbone.describe()
        write_shard(self.path, rows, recipe=recipe, backbone=about)

    def _outcomes(self, items: list[Item]) -> Iterator[Extracted | Failure]:
        recipe = self.whole.recipe
        if recipe.media == "imported":
            return (read_array(item.path) for item in items)
        preprocessing = self.whole.prepare.backbone.preprocessing()
        return self.whole.pool.map(
            Request(item.path, recipe, preprocessing, int(fingerprint, 16))
            for item, fingerprint in zip(items, self.members, strict=True)
        )


class PrepareBackbone(Job):
    """Fetch and check the weights before any video is read; export and calibrate them for the CPU."""

    def __init__(
        self, space: Workspace, files: Files, recipe: Recipe, weights: Path | None, after: Job | None = None
    ) -> None:
        self.space, self._files, self._recipe, self._after = space, files, recipe, after
        self.backbone = BackboneFiles(recipe.backbone, space.root, weights)
        self.key = digest(recipe.backbone, recipe.precision)

    def needs(self) -> list[Job]:
        return [self._after] if self._after else []

    def done(self) -> bool:
        is_calibrated = self._recipe.precision != "int8" or self.backbone.onnx("int8").exists()
        return self._recipe.media == "imported" or (self.backbone.description.exists() and is_calibrated)

    def uses_onnx(self) -> bool:
        on_cpu = self.space.device() == "cpu"
        if on_cpu and self._recipe.precision == "fp16":
            raise UserError("--precision fp16 needs a CUDA GPU. On a CPU use fp32, or int8 for speed.")
        return on_cpu or self._recipe.precision == "int8"

    def export(self) -> None:
        with locked(self.space.lock(f"export-{digest(self._recipe.backbone)}")):
            if not (self.backbone.onnx("fp32").exists() and self.backbone.description.exists()):
                from features.backbones.export import export_onnx

                self.space.start_torch()
                export_onnx(self.backbone)

    def work(self) -> None:
        if not self.uses_onnx():
            from features.backbones.export import open_backbone

            open_backbone(self.backbone)
            return
        self.export()
        if self._recipe.precision == "int8":
            from features.backbones.quantize import quantize

            quantize(self.backbone, self._calibration_frames())

    def _calibration_frames(self) -> list[np.ndarray]:
        everything = [item for _, item in sorted(self._files.by_fingerprint.items())]
        items = ([item for item in everything if item.part == "train"] or everything)[:CALIBRATION_FRAMES]
        recipe = replace(self._recipe, frames=CALIBRATION_FRAMES // len(items), fps=None, decoder="pyav")
        pool = DecodePool(self.space.cores, self.space.machine.timeout)
        clips = list(pool.map(Request(item.path, recipe, self.backbone.preprocessing()) for item in items))
        pool.close()
        frames = [frame for clip in clips if isinstance(clip, Extracted) for frame in clip.values]
        if not frames:
            raise UserError(f"No file could be read to calibrate int8; the first is {items[0].path}.")
        return frames


def _is_damaged(path: Path) -> bool:
    return path.exists() and inspect_shard(path) is None


def _stamp_or_none(path: str) -> str | None:
    try:
        return stamp(path)
    except OSError:
        return None
