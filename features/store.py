"""All the shards of one recipe, and the plan for what they still lack."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from features.recipe import Recipe
from features.shards import Failure, inspect_shard
from features.storage import digest


class Store:
    """A snapshot of a recipe's folder. Opening it verifies every shard's checksum."""

    def __init__(self, workdir: Path, recipe: Recipe) -> None:
        self.folder = recipe.folder(workdir)
        self.places: dict[str, tuple[Path, int]] = {}  # by fingerprint
        self.failures: dict[str, Failure] = {}
        self.damaged: list[Path] = []
        self._attempts: dict[str, list[str]] = defaultdict(list)
        for path in sorted(self.folder.glob("*.h5")):
            contents = inspect_shard(path)
            if contents is None:
                self.damaged.append(path)
                continue
            self.places.update({fingerprint: (path, row) for fingerprint, row in contents.rows.items()})
            for fingerprint, failure in contents.failures.items():
                self._attempts[fingerprint].append(path.stem)
                if failure.permanent or fingerprint not in self.failures:
                    self.failures[fingerprint] = failure

    def has_tried(self, fingerprint: str) -> bool:
        return fingerprint in self.places or fingerprint in self.failures

    def plan(self, fingerprints: Iterable[str], shard_size: int) -> dict[Path, list[str]]:
        """Assign what is uncached, or failed for a passing reason, to new shards.

        Finishing a shard leaves the others as they were planned, so a worker that joins late
        agrees with the first. Retries get shards of their own for the same reason.
        """
        waiting: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for fingerprint in dict.fromkeys(fingerprints):
            failure = self.failures.get(fingerprint)
            if fingerprint not in self.places and not (failure and failure.permanent):
                waiting[tuple(self._attempts.get(fingerprint, ()))].append(fingerprint)
        shards = {}
        for attempts, group in waiting.items():
            for start in range(0, len(group), shard_size):
                members = group[start : start + shard_size]
                shards[self.folder / f"{digest(members, attempts)}.h5"] = members
        return shards
