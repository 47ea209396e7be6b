"""Which files the first release read wrongly. Each is looked at once for each work folder."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
from tqdm import tqdm

from features.errors import UnreadableError, UserError
from features.shards import REVISION, fits_float16
from features.storage import read_record, write_record

SAVE_EVERY = 1000


def read_differently(workdir: Path, paths: Mapping[str, str], media: str) -> set[str]:
    """The fingerprints among `paths` whose features have changed since revision 1."""
    record = workdir / "fingerprints" / f"revision-{REVISION}.json"
    changed: dict[str, bool] = {}
    with suppress(FileNotFoundError, UserError):
        changed = read_record(record)["changed"]
    unknown = [fingerprint for fingerprint in paths if fingerprint not in changed]
    check = _array_changed if media == "imported" else _video_changed
    with (
        ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as threads,
        tqdm(total=len(unknown), desc="Checking an earlier release's cache", unit="file", delay=2) as bar,
    ):
        for start in range(0, len(unknown), SAVE_EVERY):
            batch = unknown[start : start + SAVE_EVERY]
            verdicts = threads.map(check, [paths[fingerprint] for fingerprint in batch])
            for fingerprint, verdict in zip(batch, verdicts, strict=True):
                if verdict is not None:
                    changed[fingerprint] = verdict
                bar.update()
            write_record(record, changed=changed)
    return {fingerprint for fingerprint in paths if changed.get(fingerprint)}


def _video_changed(path: str) -> bool | None:
    """None if the file cannot be read just now."""
    import av

    from features.decoding.probing import probe

    try:
        timeline = probe(path, thorough=True)
    except OSError, av.FFmpegError, UnreadableError:
        return None
    return bool(not timeline.footage.is_plain or timeline.shifts.any())


def _array_changed(path: str) -> bool | None:
    try:
        return not fits_float16(np.load(path, mmap_mode="r", allow_pickle=False))
    except OSError, ValueError:
        return None
