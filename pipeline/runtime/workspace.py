"""A work folder in use, and this worker's share of the machine."""

import fcntl
import itertools
import os
import re
import shutil
import socket
import weakref
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

from features.storage import PARTIAL_SUFFIX, holds, locked, record_text, write_file
from pipeline.runtime import devices
from pipeline.runtime.messages import log as log
from pipeline.runtime.settings import Machine

# Only these are ever swept or pruned: the user may keep anything else in the work folder.
FOLDERS = (
    *("features", "backbones", "datasets", "finetuned", "pools", "memories", "trained", "scores"),
    *("fingerprints", "splits", "demo", "uses", "results", "episodes", "runs"),
)
OUR_NAME = re.compile(r"(.+-)?[0-9a-f]{16}(\.\w+)?")
_held = ExitStack()  # locks that last as long as the process


class Workspace:
    def __init__(self, machine: Machine, workers: int = 1, *, read_only: bool = False) -> None:
        self.machine, self.root = machine, machine.workdir
        visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.cores = max(1, (machine.cores or visible) // workers)
        if read_only:
            return
        devices.set_up_libraries()
        self.root.mkdir(parents=True, exist_ok=True)
        self._presence = (self.root / ".lock").open("a+")
        weakref.finalize(self, self._presence.close)
        if self.take_alone():
            self._sweep()
        fcntl.flock(self._presence, fcntl.LOCK_SH)

    def __getstate__(self) -> dict[str, object]:
        """A spawned worker needs no lock of its own: its parent holds one."""
        return {name: value for name, value in vars(self).items() if name != "_presence"}

    def take_alone(self) -> bool:
        """Keep other runs out, unless one is already here."""
        try:
            fcntl.flock(self._presence, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def lock(self, name: str) -> Path:
        return self.root / ".locks" / name

    def stored(self, folder: str) -> list[Path]:
        """Our own entries of a folder. A user may have had a `datasets` or `features` here first."""
        return sorted(path for path in (self.root / folder).glob("*") if OUR_NAME.fullmatch(path.name))

    def note_use(self, kind: str, paths: Iterable[Path]) -> None:
        """Tell Prune what the latest run of one kind depends on."""
        text = record_text(paths=sorted({str(path.relative_to(self.root)) for path in paths}))
        if not holds(path := self.root / "uses" / f"{kind}.json", text):
            write_file(path, text)

    def device(self) -> str:
        """The torch device for this worker. Call it only while working: it may start CUDA."""
        count = 0 if self.machine.device == "cpu" else devices.count_gpus()
        seat = _seat(self.lock(socket.gethostname()), os.getpid()) if count else 0
        return devices.choose(self.machine.device, f"cuda:{seat % count}" if count else None)

    def start_torch(self) -> str:
        """Give torch this worker's cores, and return its device."""
        import torch

        torch.set_flush_denormal(True)  # vanishing gradients would otherwise crawl
        torch.set_num_threads(self.cores)
        return self.device()

    def _sweep(self) -> None:
        """Remove what killed runs left half-written."""
        pattern = f".*{PARTIAL_SUFFIX}"
        nested = [path for folder in FOLDERS for path in (self.root / folder).rglob(pattern)]
        for path in [*self.root.glob(pattern), *nested, self.root / ".locks"]:
            remove(path)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@cache
def _seat(prefix: Path, _pid: int) -> int:
    """The lowest number that no other live worker on this host holds."""
    for seat in itertools.count():
        with suppress(BlockingIOError):
            _held.enter_context(locked(prefix.with_name(f"{prefix.name}-{seat}"), wait=False))
            break
    return seat
