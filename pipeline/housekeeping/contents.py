"""Sort what a work folder holds: in use, free to go, or unused but costly to make again."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from features.errors import DamagedError
from features.manifest import Manifest, current_path
from features.shards import inspect_shard
from features.storage import read_record
from pipeline.caching.dataset import views_of
from pipeline.caching.remembered import manifests
from pipeline.runtime.workspace import Workspace

RECORDS = ("training.json", "scores.json")  # one of these ends a folder under trained/


class Unused(NamedTuple):
    path: Path
    reason: str
    is_costly: bool = False  # it goes only when named


def unused(space: Workspace) -> list[Unused]:
    paths, data_sets = in_use(space)
    wanted: dict[Path, set[str]] = defaultdict(set)
    for manifest in data_sets:
        for recipe in manifest.recipe.streams():
            wanted[recipe.folder(space.root)].update(entry.fingerprint for entry in manifest.entries)
            paths.add(recipe.backbone.folder(space.root))
    found = [*_features(space, wanted), *_results(space), *_backbones(space, paths)]
    found += [
        Unused(path, "an external memory") for name in ("pools", "memories") for path in space.stored(name)
    ]
    found += [Unused(path, "fine-tuned weights", True) for path in space.stored("finetuned")]
    return [item for item in found if item.path not in paths]


def in_use(space: Workspace) -> tuple[set[Path], list[Manifest]]:
    """The paths that the latest run of each kind noted, and the data sets among them."""
    paths, data_sets = set(), []
    for use in (space.root / "uses").glob("*.json"):
        with suppress(DamagedError):  # its run's next repeat writes it again
            paths |= {space.root / path for path in read_record(use)["paths"]}
    for path in (current_path(space.root), *(path for path in paths if path.parent.name == "datasets")):
        with suppress(FileNotFoundError, DamagedError):
            data_sets.append(Manifest.read(path))
    return paths, [view for manifest in data_sets for view in (manifest, *views_of(manifest))]


def describe_features(space: Workspace) -> dict[Path, str]:
    recipes = {manifest.recipe for manifest in (*manifests(space), *in_use(space)[1])}
    return {stream.folder(space.root): stream.describe() for recipe in recipes for stream in recipe.streams()}


def size_of(path: Path) -> int:
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())


def in_bytes(size: int) -> str:
    return tqdm.format_sizeof(size, "B")


def _features(space: Workspace, wanted: dict[Path, set[str]]) -> Iterator[Unused]:
    described = describe_features(space)
    for folder in space.stored("features"):
        what = described.get(folder, "features")
        if folder not in wanted:
            yield Unused(folder, f"{what}; earlier or unfinished", True)
            continue
        for shard in sorted(folder.glob("*.h5")):
            if (contents := inspect_shard(shard)) is None:
                yield Unused(shard, "damaged")
            elif wanted[folder].isdisjoint([*contents.rows, *contents.failures]):
                yield Unused(shard, f"{what}; of other videos", True)


def _results(space: Workspace) -> Iterator[Unused]:
    """A result is superseded once newer code has answered the very same question."""
    stored = [*space.stored("trained"), *space.stored("scores")]
    slots = {path: _slot(path) for path in sorted(stored, key=lambda path: path.stat().st_mtime)}
    latest = {slot: path for path, slot in slots.items()}
    for path, slot in slots.items():
        if slot and latest[slot] != path:
            yield Unused(path, "superseded by newer code")
        else:
            yield Unused(path, "a model" if path.is_dir() else "scores", True)


def _slot(path: Path) -> str | None:
    for record in [path / name for name in RECORDS] if path.is_dir() else [path]:
        with suppress(FileNotFoundError, DamagedError):
            return read_record(record).get("slot")
    return None


def _backbones(space: Workspace, used: set[Path]) -> Iterator[Unused]:
    """Only the export is cheap: an int8 calibration cannot be had again, and its features depend on it."""
    for folder in space.stored("backbones"):
        if folder not in used:
            files = [*folder.glob("fp32.*"), *folder.glob("bf16-*")]
            yield from (Unused(file, "an exported network") for file in files)
