"""The jobs that fill the store, one for each shard."""

import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from tqdm import tqdm

from features.decoding.messages import Request
from features.decoding.pool import DecodePool
from features.fingerprints import stamp
from features.manifest import Entry
from features.recipe import Recipe
from features.shards import Extracted, Failure, inspect_shard, write_shard
from features.storage import digest
from features.store import Store
from pipeline.caching.files import Files
from pipeline.caching.importing import read_array
from pipeline.caching.preparation import PrepareBackbone
from pipeline.data.collection import Item
from pipeline.runtime.jobs import Job
from pipeline.runtime.workspace import Workspace, log

IMAGES_PER_VIDEO = 8  # image shards hold this many times more


class FillStore(Job):
    """Extract whatever the store lacks of some entries, under one recipe."""

    def __init__(
        self, space: Workspace, files: Files, entries: list[Entry], recipe: Recipe, prepare: PrepareBackbone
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


def _is_damaged(path: Path) -> bool:
    return path.exists() and inspect_shard(path) is None


def _stamp_or_none(path: str) -> str | None:
    try:
        return stamp(path)
    except OSError:
        return None
