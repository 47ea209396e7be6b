"""The jobs that fill the store: one for each shard's worth of clips, whose streams share a decoding."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from features.decoding.messages import Request
from features.decoding.pool import Outcomes, Submit, warm_pool
from features.fingerprints import stamp
from features.manifest import Entry
from features.recipe import Recipe
from features.shards import Failure, inspect_shard, write_shard
from features.storage import digest
from features.store import Store
from pipeline.caching.fingerprinting import Fingerprinted
from pipeline.caching.importing import read_array
from pipeline.caching.preparation import PrepareBackbone
from pipeline.data.collection import Item
from pipeline.runtime.jobs import Job
from pipeline.runtime.messages import log
from pipeline.runtime.workspace import Workspace

if TYPE_CHECKING:
    from features.backbones.torch_runtime import BatchedNetwork

IMAGES_PER_VIDEO = 8  # image shards hold this many times more


class Stream:
    """One backbone's share of an extraction."""

    def __init__(self, recipe: Recipe, prepare: PrepareBackbone) -> None:
        self.recipe, self.prepare = recipe, prepare
        self._in_torch: BatchedNetwork | None = None

    @cached_property
    def network(self) -> Path | None:
        return self.prepare.network()

    def submit(self) -> Submit | None:
        """What turns the workers' pixels into features, if the workers do not."""
        if self.prepare.has_network and not self.network and not self._in_torch:
            from features.backbones.export import open_backbone
            from features.backbones.torch_runtime import BatchedNetwork

            device = self.prepare.space.start_torch()
            self._in_torch = BatchedNetwork(
                open_backbone(self.prepare.backbone), device, self.recipe.precision
            )
        return self._in_torch.submit if self._in_torch else None

    def close(self) -> None:
        if self._in_torch:
            self._in_torch.close()
            self._in_torch = None


class FillStore(Job):
    """Extract whatever the store lacks of some entries, in each stream of one recipe."""

    def __init__(
        self,
        space: Workspace,
        files: Fingerprinted,
        entries: list[Entry],
        recipe: Recipe,
        weights: Path | None = None,
        after: Job | None = None,
    ) -> None:
        self.space, self.files, self.recipe = space, files, recipe
        # Motion has no crops, so its one cache serves every view, and is filled with the first.
        recipes = [stream for stream in recipe.streams() if stream.view == recipe.view]
        self._streams = [Stream(one, PrepareBackbone(space, files, one, weights, after)) for one in recipes]
        stores = {stream: Store(space.root, stream.recipe) for stream in self._streams}
        self._damaged = [path for store in stores.values() for path in store.damaged]
        for path in self._damaged:
            log.warning("The shard %s is damaged; whatever is needed of it will be extracted again.", path)
        self.shards = list(self._plan([entry.fingerprint for entry in entries if entry.fingerprint], stores))
        self.key = digest(recipe, [shard.key for shard in self.shards])
        self._started = 0.0
        self._planned = time.time()

    def needs(self) -> list[ExtractShard]:
        return self.shards

    def done(self) -> bool:
        return all(shard.done() for shard in self.shards) and not any(map(_is_damaged, self._damaged))

    def work(self) -> None:
        for path in filter(_is_damaged, self._damaged):
            path.unlink(missing_ok=True)

    def close_if_finished(self) -> None:
        if all(shard.is_written() for shard in self.shards):
            for stream in self._streams:
                stream.close()

    def progress(self) -> tqdm:
        """A bar over all shards, whichever worker does them."""
        finished = [shard for shard in self.shards if shard.is_written()]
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

    def _plan(self, fingerprints: list[str], stores: dict[Stream, Store]) -> Iterator[ExtractShard]:
        """Clips go together if they lack the same streams, after the same earlier attempts."""
        paths = {fingerprint: self.files.by_fingerprint[fingerprint].path for fingerprint in fingerprints}
        outdated = {stream: store.outdated(paths) for stream, store in stores.items()}
        lacks: dict[str, list[tuple[Stream, Path]]] = defaultdict(list)
        for stream, store in stores.items():
            for alike, members in store.plan(paths, max(1, len(paths)), outdated[stream]).items():
                for fingerprint in members:
                    lacks[fingerprint].append((stream, alike))
        groups = defaultdict(list)
        for fingerprint in filter(lacks.__contains__, paths):
            groups[tuple(lacks[fingerprint])].append(fingerprint)
        size = self.space.machine.shard_size * (IMAGES_PER_VIDEO if self.recipe.media == "image" else 1)
        for lacking, group in groups.items():
            for start in range(0, len(group), size):
                members = group[start : start + size]
                targets = {
                    stream: next(iter(stores[stream].plan(members, size, outdated[stream])))
                    for stream, _ in lacking
                }
                yield ExtractShard(self, targets, members)


class ExtractShard(Job):
    def __init__(self, whole: FillStore, paths: dict[Stream, Path], members: list[str]) -> None:
        self.space, self.whole, self._paths, self.members = whole.space, whole, paths, members
        self.key = digest([(path.parent.name, path.stem) for path in paths.values()])

    def needs(self) -> list[Job]:
        return [stream.prepare for stream in self._paths]

    def done(self) -> bool:
        return all(map(inspect_shard, self._paths.values()))

    def is_written(self) -> bool:
        return all(map(Path.exists, self._paths.values()))

    def work(self) -> None:
        files, streams = self.whole.files, [s for s, path in self._paths.items() if not inspect_shard(path)]
        items = [files.by_fingerprint[fingerprint] for fingerprint in self.members]
        changed = [Failure("changed or vanished while it was being read", permanent=False)] * len(streams)
        by_clip: list[Outcomes] = []
        with warm_pool(self.space.cores, self.space.machine.timeout) as pool:
            if self.whole.recipe.media == "imported":
                outcomes: Iterator[Outcomes] = ([read_array(item.path)] for item in items)
            else:
                submits = [stream.submit() for stream in streams]
                outcomes = pool.map_streams(self._requests(items, streams), submits)
            with self.whole.progress() as bar:
                for item, outcome in zip(items, outcomes, strict=True):
                    is_same = _stamp_or_none(item.path) == files.prints.stamp(item.path)
                    by_clip.append(outcome if is_same else changed)
                    bar.update()
        for stream, column in zip(streams, zip(*by_clip, strict=True), strict=True):
            rows = zip((item.id for item in items), self.members, column, strict=True)
            about = stream.prepare.backbone.saved_description()
            write_shard(self._paths[stream], rows, recipe=stream.recipe, backbone=about)
        self.whole.close_if_finished()

    def _requests(self, items: Sequence[Item], streams: Sequence[Stream]) -> list[list[Request]]:
        wants = [(stream.recipe, stream.prepare.preprocessing(), stream.network) for stream in streams]
        return [
            [
                Request(item.path, recipe, pixels, int(fingerprint, 16), item.span, network)
                for recipe, pixels, network in wants
            ]
            for item, fingerprint in zip(items, self.members, strict=True)
        ]


def _is_damaged(path: Path) -> bool:
    return path.exists() and inspect_shard(path) is None


def _stamp_or_none(path: str) -> str | None:
    try:
        return stamp(path)
    except OSError:
        return None
