"""The HDF5 shard format; docs/cache.md describes it for readers with plain h5py."""

import io
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from pathlib import Path

import h5py
import numpy as np
import xxhash

from features.fingerprints import stamp
from features.storage import FORMAT_VERSION, check_version, to_json, write_file

# HDF5 leaves its user block alone, so a file can carry the checksum of all that follows.
USER_BLOCK = 512
# Goes up when some files come to be read differently. Shards that state none are of revision 1.
REVISION = 2


@dataclass(frozen=True)
class Extracted:
    values: np.ndarray  # (frames, dim) features, or (frames, height, width, channels) pixels
    times: np.ndarray  # (frames,) seconds after the first frame
    thumbnails: bytes = b""
    decoder: str = ""
    note: str = ""  # what was wrong with a file that could be read all the same


@dataclass(frozen=True)
class Failure:
    reason: str
    permanent: bool


@dataclass(frozen=True)
class Contents:
    rows: dict[str, int]  # by fingerprint
    failures: dict[str, Failure]
    notes: dict[str, str]
    revision: int


def write_shard(path: Path, items: Iterable[tuple[str, str, Extracted | Failure]], **about: object) -> None:
    """Store (id, fingerprint, outcome) triples."""
    outcomes = [(name, fingerprint, _for_storage(outcome)) for name, fingerprint, outcome in items]
    good = [(name, fingerprint, item) for name, fingerprint, item in outcomes if isinstance(item, Extracted)]
    bad = [(fingerprint, item) for _, fingerprint, item in outcomes if isinstance(item, Failure)]
    clips = [clip for _, _, clip in good]
    buffer = io.BytesIO()  # built in memory, because HDF5 cannot recover from a full disk
    with h5py.File(buffer, "w", userblock_size=USER_BLOCK) as file:
        file.attrs["format_version"] = FORMAT_VERSION
        file.attrs["revision"] = REVISION
        file.attrs.update({name: to_json(value) for name, value in about.items()})
        file["ids"] = _strings([name for name, _, _ in good])
        file["fingerprints"] = _strings([fingerprint for _, fingerprint, _ in good])
        file["decoders"] = _strings([clip.decoder for clip in clips])
        file["notes"] = _strings([clip.note for clip in clips])
        file["offsets"] = np.cumsum([0, *(len(clip.values) for clip in clips)])
        file["features"] = np.concatenate([clip.values for clip in clips] or [np.empty((0, 0), np.float16)])
        file["times"] = np.concatenate([clip.times for clip in clips] or [np.empty(0)])
        file["thumbnail_offsets"] = np.cumsum([0, *(len(clip.thumbnails) for clip in clips)])
        file["thumbnails"] = np.frombuffer(b"".join(clip.thumbnails for clip in clips), np.uint8)
        file["skipped/fingerprints"] = _strings([fingerprint for fingerprint, _ in bad])
        file["skipped/reasons"] = _strings([failure.reason for _, failure in bad])
        file["skipped/permanent"] = np.array([failure.permanent for _, failure in bad], bool)
    content = buffer.getbuffer()
    content[:USER_BLOCK] = _header(content)
    write_file(path, content)


def inspect_shard(path: Path) -> Contents | None:
    """What a shard holds, or None if it is missing or damaged."""
    return _inspect(path, stamp(path)) if path.exists() else None


def read_about(paths: Iterable[Path]) -> Iterator[dict[str, dict]]:
    """The recipe and the backbone's description, from each intact shard that states them."""
    for path in filter(inspect_shard, sorted(paths)):
        with h5py.File(path, locking=False) as file:
            about = {name: json.loads(file.attrs.get(name, "{}")) for name in ("recipe", "backbone")}
        if about["recipe"]:
            yield about


def read_rows(path: Path, rows: Sequence[int], column: str = "features") -> Iterator[np.ndarray]:
    with h5py.File(path, locking=False) as file:
        offsets = file["thumbnail_offsets" if column == "thumbnails" else "offsets"][:]
        spans = list(pairwise(offsets))
        # One read of the whole column beats many small ones, unless few rows are wanted.
        values = file[column][:] if len(rows) * 8 > len(spans) else file[column]
        for row in rows:
            yield values[slice(*spans[row])]


def fits_float16(values: np.ndarray) -> bool:
    """Whether none overflows, and most keep float16's three digits."""
    sizes, limits = np.abs(values, dtype=np.float64), np.finfo(np.float16)
    lost = np.count_nonzero((sizes > 0) & (sizes < limits.smallest_normal))
    return bool(sizes.max(initial=0) <= limits.max and 2 * lost <= np.count_nonzero(sizes))


@cache
def _inspect(path: Path, _stamp: str) -> Contents | None:
    content = path.read_bytes()
    if content[:USER_BLOCK] != _header(memoryview(content)):
        return None
    with h5py.File(io.BytesIO(content)) as file:
        check_version(int(file.attrs["format_version"]), path)
        skipped = file["skipped"]
        failures = map(Failure, skipped["reasons"].asstr()[:], skipped["permanent"][:].tolist(), strict=True)
        fingerprints = file["fingerprints"].asstr()[:]
        notes = zip(fingerprints, file["notes"].asstr()[:], strict=True) if "notes" in file else ()
        return Contents(
            rows={fingerprint: row for row, fingerprint in enumerate(fingerprints)},
            failures=dict(zip(skipped["fingerprints"].asstr()[:], failures, strict=True)),
            notes={fingerprint: note for fingerprint, note in notes if note},
            revision=int(file.attrs.get("revision", 1)),
        )


def _header(content: memoryview) -> bytes:
    checksum = xxhash.xxh3_128_hexdigest(content[USER_BLOCK:])
    return f"fewshot-video xxh3-128 {checksum}\n".encode().ljust(USER_BLOCK, b"\0")


def _for_storage(outcome: Extracted | Failure) -> Extracted | Failure:
    if isinstance(outcome, Failure):
        return outcome
    with np.errstate(over="ignore"):  # one such clip makes its whole shard float32
        values = outcome.values.astype(np.float16 if fits_float16(outcome.values) else np.float32)
    if not np.isfinite(values).all():
        return Failure("its features are not finite", permanent=True)
    return replace(outcome, values=values)


def _strings(values: list[str]) -> np.ndarray:
    return np.array([value.encode(errors="backslashreplace") for value in values], h5py.string_dtype())
