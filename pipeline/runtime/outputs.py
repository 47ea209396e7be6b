"""Folders that the user shares with us. Only what a run wrote, and nobody changed since, is touched."""

import itertools
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import xxhash

from features.errors import UserError
from features.fingerprints import fingerprint
from features.storage import as_bytes, read_record, write_file, write_record
from pipeline.runtime.messages import log

EARLIER = "earlier-release"


class Outputs:
    """The files that one kind of run writes into a folder, with a hidden ledger of their checksums.

    Where a file of the user's has the name of one, ours goes beside it: `main.new.tex` for `main.tex`.
    """

    def __init__(self, folder: Path, kind: str) -> None:
        self._folder, self._ledger = folder, folder / f".{kind}.written.json"

    def path(self, name: str) -> Path:
        return self._folder / self._read("moved").get(name, name)

    def holds(self, files: Mapping[str, str | bytes]) -> bool:
        return all(_found(self.path(name)) == _checksum(content) for name, content in files.items())

    def is_intact(self) -> bool:
        """Whether all that was last written is there, unchanged, and under its own name if it can be."""
        known = self._read("files")
        is_unchanged = all([_found(self._folder / place)] == sums for place, sums in known.items())
        return (
            bool(known)
            and is_unchanged
            and all((self._folder / name).exists() for name in self._read("moved"))
        )

    def make_way(self, released: Iterable[Path]) -> None:
        """Move what the first release wrote into a subfolder. It kept no checksums, so nothing is deleted."""
        for path in [] if self._ledger.exists() else list(released):
            kept = self._folder / EARLIER / path.name
            if path.is_file() and not kept.exists():
                kept.parent.mkdir(exist_ok=True)
                path.rename(kept)

    def replace(self, files: Mapping[str, str | bytes]) -> None:
        """Write these files, and remove our earlier ones."""
        known = self._read("files")
        ours = {place: found for place in known if (found := _found(self._folder / place)) in known[place]}
        places = {name: self._free_place(name, ours) for name in files}
        new = {places[name]: _checksum(content) for name, content in files.items()}
        # Both versions are claimed first, so that a kill leaves no file of ours looking like the user's.
        claims = {place: [sums[place] for sums in (ours, new) if place in sums] for place in {*ours, *new}}
        moved = {name: place for name, place in places.items() if place != name}
        write_record(self._ledger, files=claims, moved=moved)
        for place in ours.keys() - new.keys():
            (self._folder / place).unlink()
        for name, place in places.items():
            if ours.get(place) != new[place]:
                write_file(self._folder / place, files[name])
        write_record(self._ledger, files={place: [checksum] for place, checksum in new.items()}, moved=moved)
        for name, place in moved.items():
            log.warning("%s is yours, or you changed it, so this run's is %s.", self._folder / name, place)

    def _free_place(self, name: str, ours: Mapping[str, object]) -> str:
        marks = itertools.chain(["", ".new"], (f".new-{number}" for number in itertools.count(2)))
        places = (str(Path(name).with_stem(Path(name).stem + mark)) for mark in marks)
        return next(place for place in places if place in ours or not (self._folder / place).exists())

    def _read(self, field: str) -> dict:
        with suppress(FileNotFoundError, KeyError, UserError):
            return read_record(self._ledger)[field]
        return {}


def _checksum(content: str | bytes) -> str:
    return xxhash.xxh3_128_hexdigest(as_bytes(content))


def _found(path: Path) -> str | None:
    return fingerprint(path) if path.is_file() else None
