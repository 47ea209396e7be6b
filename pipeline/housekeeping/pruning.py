"""The job behind Prune."""

from collections import defaultdict
from pathlib import Path

from features.errors import UserError
from pipeline.housekeeping.contents import Unused, in_bytes, size_of, unused
from pipeline.housekeeping.settings import Pruning
from pipeline.runtime.escaping import one_line
from pipeline.runtime.jobs import OneOff
from pipeline.runtime.messages import counted
from pipeline.runtime.workspace import Workspace, remove

LISTED = 12  # past this many, a folder's entries share one line


class RemoveUnused(OneOff):
    def __init__(self, space: Workspace, pruning: Pruning) -> None:
        super().__init__(space)
        self._pruning = pruning

    def work(self) -> None:
        root, has_consent = self.space.root, self._pruning.yes
        if has_consent and not self.space.take_alone():
            raise UserError(f"Another run is using {root}. Prune when it has ended.")
        found = unused(self.space)
        named = {item for name in self._pruning.remove or () for item in self._named(name, found)}
        going = [item for item in found if item in named or not item.is_costly]
        total = in_bytes(sum(size_of(item.path) for item in going))
        self._list("Removing:" if has_consent else "Can go:", going)
        if kept := [item for item in found if item.is_costly and item not in named]:
            self._list("Kept: no latest run uses these, but they are costly. --remove PATH names one.", kept)
        for item in going if has_consent else ():
            remove(item.path)
        print(
            f"Freed {total}." if has_consent else f"Nothing was removed. Pass --yes to free {total}.",
            flush=True,
        )

    def _named(self, name: str, found: list[Unused]) -> list[Unused]:
        path = self.space.root / name
        if path == self.space.root or not (
            items := [item for item in found if item.path.is_relative_to(path)]
        ):
            raise UserError(
                f"--remove {name} names nothing that is unused. Prune without it lists the names."
            )
        return items

    def _list(self, heading: str, items: list[Unused]) -> None:
        by_folder: dict[Path, list[Unused]] = defaultdict(list)
        for item in items:
            by_folder[item.path.parent].append(item)
        lines = [heading] if items else []
        for folder, members in by_folder.items():
            rows = [(size_of(item.path), item.path, item.reason) for item in members]
            if len(rows) > LISTED and not any(item.path.is_dir() for item in members):
                rows = [
                    (sum(size for size, _, _ in rows), folder, f"{counted(len(rows), 'file')}: {rows[0][2]}")
                ]
            lines += [
                f"{in_bytes(size):>8}  {path.relative_to(self.space.root)}  ({why})"
                for size, path, why in rows
            ]
        for line in lines:
            print(one_line(line))
