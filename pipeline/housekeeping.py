"""What a work folder holds, and what no current run uses."""

from collections.abc import Iterator
from pathlib import Path

from tabulate import tabulate
from tqdm import tqdm

from features.errors import UserError
from features.manifest import Manifest, current_path
from features.shards import inspect_shard
from features.storage import read_record
from pipeline.caching.dataset import views_of
from pipeline.runtime.escaping import one_line
from pipeline.runtime.jobs import OneOff
from pipeline.runtime.workspace import FOLDERS, Workspace, remove


def manifests_in_use(space: Workspace) -> tuple[set[Path], list[Manifest]]:
    """The paths that the latest run of each kind noted, and the data sets among them."""
    paths = {
        space.root / path
        for use in (space.root / "uses").glob("*.json")
        for path in read_record(use)["paths"]
    }
    listings = [current_path(space.root), *(path for path in paths if path.parent.name == "datasets")]
    manifests = [Manifest.read(path) for path in listings if path.exists()]
    return paths, [part for manifest in manifests for part in (manifest, *views_of(manifest))]


def unused(space: Workspace) -> Iterator[Path]:
    paths, manifests = manifests_in_use(space)
    wanted: dict[Path, set[str]] = {}
    for manifest in manifests:
        wanted.setdefault(manifest.recipe.folder(space.root), set()).update(
            e.fingerprint for e in manifest.entries
        )
        paths.add(manifest.recipe.backbone.folder(space.root))
    for folder in space.stored("features"):
        if folder not in wanted:
            yield folder
            continue
        for shard in sorted(folder.glob("*.h5")):
            contents = inspect_shard(shard)
            if contents is None or wanted[folder].isdisjoint([*contents.rows, *contents.failures]):
                yield shard
    for name in ("backbones", "datasets", "finetuned", "pools", "trained", "scores"):
        # A checkpoint is a run that has yet to finish.
        candidates = [path for path in space.stored(name) if path not in paths]
        yield from (
            path for path in candidates if path.suffix != ".checkpoint" and not any(path.glob("checkpoint.*"))
        )


def size_of(path: Path) -> int:
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())


def _bytes(size: int) -> str:
    return tqdm.format_sizeof(size, "B")


class Show(OneOff):
    def work(self) -> None:
        root = self.space.root
        if current_path(root).exists():
            current = Manifest.read(current_path(root))
            print(
                one_line(f"Current: {current.name}, {len(current.entries):,} videos; split: {current.split}")
            )
            print(f"         {current.recipe.describe()}\n")
        recipes = {Manifest.read(path).recipe for path in self.space.stored("datasets")}
        recipes |= {manifest.recipe for manifest in manifests_in_use(self.space)[1]}
        described = {recipe.folder(root): recipe.describe() for recipe in recipes}
        rows = []
        for folder in self.space.stored("features"):
            shards = [inspect_shard(path) for path in folder.glob("*.h5")]
            counts = f"{sum(len(shard.rows) for shard in shards if shard):,} files in {len(shards)} shards"
            damage = f", {shards.count(None)} damaged" if None in shards else ""
            rows.append(
                (
                    f"features/{folder.name}",
                    size_of(folder),
                    f"{described.get(folder, 'unfinished')}: {counts}{damage}",
                )
            )
        for name in FOLDERS:
            if name != "features" and (root / name).exists():
                rows.append((name, size_of(root / name), f"{len(list((root / name).iterdir())):,} entries"))
        rows.append(("total", sum(size for _, size, _ in rows), ""))
        print(
            tabulate([(name, _bytes(size), what) for name, size, what in rows], ("folder", "size", "holds"))
        )
        print(f"\nPrune would free {_bytes(sum(map(size_of, unused(self.space))))}.", flush=True)


class Remove(OneOff):
    def __init__(self, space: Workspace, has_consent: bool) -> None:
        super().__init__(space)
        self._has_consent = has_consent

    def work(self) -> None:
        if self._has_consent and not self.space.take_alone():
            raise UserError(f"Another run is using {self.space.root}. Prune when it has ended.")
        paths = {path: size_of(path) for path in unused(self.space)}
        for path, size in paths.items():
            print(f"{_bytes(size):>8}  {path.relative_to(self.space.root)}")
            if self._has_consent:
                remove(path)
        total = _bytes(sum(paths.values()))
        print(
            f"Freed {total}." if self._has_consent else f"Nothing was removed. Pass --yes to free {total}.",
            flush=True,
        )
