"""The job behind ShowWorkdir. It writes nothing, so the folder may be read-only."""

from tabulate import tabulate

from features.errors import UserError
from features.shards import inspect_shard
from pipeline.caching.remembered import current_manifest
from pipeline.housekeeping.contents import describe_features, in_bytes, size_of, unused
from pipeline.runtime.escaping import one_line
from pipeline.runtime.jobs import Job
from pipeline.runtime.messages import counted
from pipeline.runtime.workspace import FOLDERS, Workspace


class ShowContents(Job):
    def __init__(self, space: Workspace) -> None:
        if not space.root.is_dir():
            raise UserError(f"{space.root} is not a folder. Name a work folder with --workdir.")
        self.space, self.key = space, ""

    def done(self) -> bool:
        return True

    def work(self) -> None:
        """All that it does is report."""

    def report(self) -> None:
        root, described = self.space.root, describe_features(self.space)
        print(self._current())
        rows = []
        for folder in self.space.stored("features"):
            shards = [inspect_shard(path) for path in folder.glob("*.h5")]
            clips = counted(sum(len(shard.rows) for shard in shards if shard), "clip")
            damage = f", {shards.count(None)} damaged" if None in shards else ""
            holds = f"{described.get(folder, 'features')}: {clips} in {counted(len(shards), 'shard')}{damage}"
            rows.append((f"features/{folder.name}", size_of(folder), holds))
        for name in FOLDERS:
            if name != "features" and (root / name).is_dir():
                entries = counted(len(list((root / name).iterdir())), "entry", "entries")
                rows.append((name, size_of(root / name), entries))
        rows.append(("total", sum(size for _, size, _ in rows), ""))
        print(
            tabulate([(name, in_bytes(size), what) for name, size, what in rows], ("folder", "size", "holds"))
        )
        free = sum(size_of(item.path) for item in unused(self.space) if not item.is_costly)
        print(f"\nPrune would free {in_bytes(free)}.", flush=True)

    def _current(self) -> str:
        try:
            current = current_manifest(self.space)
        except UserError as error:
            return f"{error}\n"
        if current is None:
            return "No video set is cached yet.\n"
        heading = f"Current: {current.name}, {counted(len(current.entries), 'video')}; split: {current.split}"
        return f"{one_line(heading)}\n         {current.recipe.describe()}\n"
