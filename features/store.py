"""All the shards of one recipe, and the plan for what they still lack."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from features.recipe import Recipe
from features.shards import REVISION, Contents, Failure, inspect_shard
from features.storage import digest


class Store:
    """A snapshot of a recipe's folder. Opening it verifies every shard's checksum."""

    def __init__(self, workdir: Path, recipe: Recipe) -> None:
        self.folder, self._workdir, self._media = recipe.folder(workdir), workdir, recipe.media
        self.places: dict[str, tuple[Path, int]] = {}  # by fingerprint, like the rest
        self.failures: dict[str, Failure] = {}
        self.notes: dict[str, str] = {}
        self.released: set[str] = set()  # rows of revision 1 that nothing has replaced
        self._attempts: dict[str, list[str]] = defaultdict(list)
        shards = {path: inspect_shard(path) for path in sorted(self.folder.glob("*.h5"))}
        self.damaged = [path for path, contents in shards.items() if contents is None]
        sound = [(path, contents) for path, contents in shards.items() if contents]
        for path, contents in sorted(sound, key=lambda shard: shard[1].revision):  # so the newer row wins
            self._take_in(path, contents)

    def has_tried(self, fingerprint: str) -> bool:
        return fingerprint in self.places or fingerprint in self.failures

    def outdated(self, paths: Mapping[str, str]) -> set[str]:
        """Of these files, given by fingerprint, those whose row would come out differently today."""
        doubtful = {fingerprint: path for fingerprint, path in paths.items() if fingerprint in self.released}
        if not doubtful or self._media == "image":
            return set()
        from features.revisions import read_differently

        return read_differently(self._workdir, doubtful, self._media)

    def lacks(self, fingerprint: str, outdated: Container[str] = ()) -> bool:
        """Whether it is uncached, outdated or failed for a passing reason."""
        failure = self.failures.get(fingerprint)
        is_cached = fingerprint in self.places and fingerprint not in outdated
        return not is_cached and not (failure and failure.permanent)

    def plan(
        self, fingerprints: Iterable[str], shard_size: int, outdated: Container[str] = ()
    ) -> dict[Path, list[str]]:
        """Assign what is lacking to new shards.

        Finishing a shard leaves the others as they were planned, so a worker that joins late
        agrees with the first. Retries get shards of their own for the same reason.
        """
        waiting: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for fingerprint in dict.fromkeys(fingerprints):
            if self.lacks(fingerprint, outdated):
                replaced = [self.places[fingerprint][0].stem] if fingerprint in self.places else []
                waiting[(*replaced, *self._attempts.get(fingerprint, ()))].append(fingerprint)
        shards = {}
        for attempts, group in waiting.items():
            for start in range(0, len(group), shard_size):
                members = group[start : start + shard_size]
                shards[self.folder / f"{digest(members, attempts)}.h5"] = members
        return shards

    def _take_in(self, path: Path, contents: Contents) -> None:
        is_current = contents.revision >= REVISION
        self.places.update({fingerprint: (path, row) for fingerprint, row in contents.rows.items()})
        self.notes.update(contents.notes)
        (self.released.difference_update if is_current else self.released.update)(contents.rows)
        for fingerprint, failure in contents.failures.items():
            self._attempts[fingerprint].append(path.stem)
            if not (fingerprint in self.failures and self.failures[fingerprint].permanent):
                # What an earlier revision gave up on for good gets another try.
                self.failures[fingerprint] = replace(failure, permanent=failure.permanent and is_current)
