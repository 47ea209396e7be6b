"""Name files by their content, so that a move changes nothing and an edit changes everything."""

import hashlib
import os
import stat
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import xxhash
from tqdm import tqdm

from features.errors import UserError
from features.storage import digest, read_record, to_json, write_record

SAVE_EVERY = 20_000


def stamp(path: str | Path) -> str:
    """A cheap token that changes when the file does; ctime catches copies that keep the old mtime."""
    status = os.stat(path)
    if stat.S_ISDIR(status.st_mode):
        return digest([(file.name, stamp(file)) for file in _members(path)])
    if not stat.S_ISREG(status.st_mode):
        raise OSError(0, "not a regular file")
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def fingerprint(path: str | Path) -> str:
    """Of a file, or of a folder of frames."""
    if os.path.isdir(path):
        return _combined([(file.name, fingerprint(file)) for file in _members(path)])
    with open(path, "rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def span_fingerprint(whole: str, span: tuple[float, float] | None) -> str:
    return _combined([whole, *map(float, span)]) if span else whole


def _combined(pieces: object) -> str:
    return xxhash.xxh3_128_hexdigest(to_json(pieces).encode())


def _members(folder: str | Path) -> list[Path]:
    return sorted(file for file in Path(folder).iterdir() if not file.name.startswith(".") and file.is_file())


class Fingerprints:
    """Fingerprints of one folder's files, remembered so that each file is read once."""

    def __init__(self, workdir: Path, folder: str) -> None:
        self._path = workdir / "fingerprints" / f"{digest(folder)}.json"
        self._known: dict[str, list[str]] = {}
        with suppress(FileNotFoundError, KeyError, UserError):
            self._known = read_record(self._path)["files"]
        self.problems: dict[str, str] = {}

    def __getitem__(self, path: str) -> str:
        """The fingerprint, or "" for a file in `problems`."""
        return "" if path in self.problems else self._known[path][1]

    def stamp(self, path: str) -> str:
        return self._known[path][0]

    def update(self, paths: Iterable[str]) -> None:
        changed = [path for path in dict.fromkeys(paths) if not self._is_fresh(path)]
        with (
            ThreadPoolExecutor(8) as threads,
            tqdm(total=len(changed), desc="Fingerprinting", unit="file", delay=2) as bar,
        ):
            for start in range(0, len(changed), SAVE_EVERY):
                for _ in threads.map(self._read, changed[start : start + SAVE_EVERY]):
                    bar.update()
                write_record(self._path, files=self._known)

    def _is_fresh(self, path: str) -> bool:
        try:
            return path in self._known and self.stamp(path) == stamp(path)
        except OSError:
            return False

    def _read(self, path: str) -> None:
        try:
            self._known[path] = [stamp(path), fingerprint(path)]
            if self.stamp(path).startswith("0:"):
                del self._known[path]
                self.problems[path] = "empty file"
        except OSError as error:
            self.problems[path] = f"cannot be opened: {error.strerror}"
