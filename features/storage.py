"""Files that survive a kill: atomic writes, locks, versioned records and the digests that name them."""

import dataclasses
import fcntl
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xxhash

from features.errors import DamagedError, UserError

FORMAT_VERSION = 1
PARTIAL_SUFFIX = ".partial"


def added(default: Any) -> Any:
    """A field added since the first release. At its default it is left out of JSON, and so out of keys."""
    return dataclasses.field(default=default, metadata={"added": True})


def stored_fields(item: Any) -> dict[str, Any]:
    fields = [(field, getattr(item, field.name)) for field in dataclasses.fields(item)]
    return {f.name: value for f, value in fields if not (f.metadata.get("added") and value == f.default)}


def to_json(value: object) -> str:
    def plain(item: Any) -> object:
        return stored_fields(item) if dataclasses.is_dataclass(item) else os.fspath(item)

    return json.dumps(value, default=plain, sort_keys=True)


def digest(*parts: object) -> str:
    return xxhash.xxh3_64_hexdigest(to_json(parts).encode())


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path to write to; `path` appears whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        yield partial
        flush(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def as_bytes(content: str | bytes | memoryview) -> bytes | memoryview:
    return content.encode(errors="backslashreplace") if isinstance(content, str) else content


def write_file(path: Path, content: str | bytes | memoryview) -> None:
    with atomic(path) as partial:
        partial.write_bytes(as_bytes(content))


def holds(path: Path, text: str) -> bool:
    return path.exists() and path.read_bytes() == as_bytes(text)


def check_version(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade fewshot-video."
        )


def record_text(**fields: object) -> str:
    return to_json({"format_version": FORMAT_VERSION, **fields})


def write_record(path: Path, /, **fields: object) -> None:
    write_file(path, record_text(**fields))


def read_record(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
        version = int(record.pop("format_version"))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedError(path) from error
    check_version(version, path)
    return record


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold a lock that the system frees when its owner dies. Raises BlockingIOError if not to wait."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
