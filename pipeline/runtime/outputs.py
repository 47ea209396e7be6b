"""Folders that the user shares with us. Only what a run wrote, and nobody changed since, is touched."""

import itertools
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import xxhash

from features.errors import UserError
from features.fingerprints import fingerprint
from features.storage import as_bytes, read_record, write_file, write_record
from pipeline.runtime.workspace import log


class Outputs:
    """The files that one kind of run writes into a folder, with a hidden ledger of their checksums."""

    def __init__(self, folder: Path, kind: str) -> None:
        self._folder, self._ledger = folder, folder / f".{kind}.written.json"

    def holds(self, files: Mapping[str, str | bytes]) -> bool:
        return all(self._checksum(name) == _checksum(content) for name, content in files.items())

    def is_intact(self) -> bool:
        """Whether all that was last written is still there, unchanged."""
        known = self._known()
        return bool(known) and all([self._checksum(name)] == sums for name, sums in known.items())

    def replace(self, files: Mapping[str, str | bytes]) -> None:
        """Write these files, and remove our earlier ones. A file of the user's in the way is renamed."""
        known, new = self._known(), {name: _checksum(content) for name, content in files.items()}
        present = {name: self._checksum(name) for name in {*known, *files}}
        ours = {name: found for name, found in present.items() if found in known.get(name, ())}
        # Both versions are claimed first, so that a kill leaves no file of ours looking like the user's.
        claims = {name: [sums[name] for sums in (ours, new) if name in sums] for name in {*ours, *new}}
        write_record(self._ledger, files=claims)
        for name in ours.keys() - files.keys():
            (self._folder / name).unlink()
        for name, content in files.items():
            if present[name] != new[name]:
                if name not in ours and (self._folder / name).exists():
                    _set_aside(self._folder / name)
                write_file(self._folder / name, content)
        write_record(self._ledger, files={name: [checksum] for name, checksum in new.items()})

    def _known(self) -> dict[str, list[str]]:
        with suppress(FileNotFoundError, UserError):
            return read_record(self._ledger)["files"]
        return {}

    def _checksum(self, name: str) -> str | None:
        return fingerprint(self._folder / name) if (self._folder / name).is_file() else None


def _checksum(content: str | bytes) -> str:
    return xxhash.xxh3_128_hexdigest(as_bytes(content))


def _set_aside(path: Path) -> None:
    names = (path.with_stem(f"{path.stem}.kept-{number}") for number in itertools.count(1))
    kept = path.rename(next(name for name in names if not name.exists()))
    log.warning("%s was changed, or not written by this release. It is kept as %s.", path, kept.name)
