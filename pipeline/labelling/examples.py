"""Cached videos in memory, and the checks that a set of examples must pass."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from features import thumbnails
from features.cache import join
from features.errors import UserError
from features.fingerprints import fingerprint
from features.manifest import Entry
from features.storage import digest, read_record, write_record
from pipeline.caching.dataset import Dataset
from pipeline.data.sheets import read_sheet
from pipeline.evaluation.clips import Clips

MAX_EXAMPLES = 5000


@dataclass(frozen=True, eq=False)
class Clip:
    id: str
    label: str
    rows: dict[str, np.ndarray]  # (frames, dim) for each stream
    fingerprint: str = ""
    group: str = ""  # as a sheet or a shared recording gives it
    seconds: float = 0  # 0 if unknown
    stillness: str = ""  # "blank" or "frozen"
    pooled: dict[str, np.ndarray] = field(default_factory=dict)  # by stream, once the default method asks


def load_clips(dataset: Dataset) -> list[Clip]:
    """Those that could be read."""
    cache = dataset.cache
    chosen = [entry for entry in cache.manifest.entries if entry.id in cache]
    ids, groups = [entry.id for entry in chosen], cache.manifest.groups or {}
    streams = zip(*(stream.read(ids) for stream in cache.streams.values()), strict=True)
    looks = _looks(dataset, chosen)
    return [
        Clip(
            entry.id,
            entry.label,
            dict(zip(cache.streams, rows, strict=True)),
            entry.fingerprint,
            groups.get(entry.id, ""),
            *looks[entry.fingerprint],
        )
        for entry, rows in zip(chosen, streams, strict=True)
    ]


def _looks(dataset: Dataset, entries: Sequence[Entry]) -> dict[str, tuple[float, str]]:
    """Seconds and stillness by fingerprint. They are kept, since finding them takes a third of a rerun."""
    key = digest("looks", dataset.manifest.recipe, fingerprint(thumbnails.__file__))
    path, known = dataset.space.root / "fingerprints" / f"{key}.json", {}
    with suppress(FileNotFoundError, KeyError, UserError):
        known = read_record(path)["clips"]
    if new := {entry.id: entry.fingerprint for entry in entries if entry.fingerprint not in known}:
        times, strips = (dataset.cache.read(list(new), column) for column in ("times", "thumbnails"))
        for name, taken, strip in zip(new.values(), times, strips, strict=True):
            # Frames are taken at the centres of equal stretches.
            known[name] = float(taken[0] + taken[-1]), thumbnails.stillness(strip)
        write_record(path, clips=known)
    return known


def load_examples(dataset: Dataset) -> list[Clip]:
    cache = dataset.cache
    readable = {entry.label for entry in cache.manifest.entries if entry.id in cache}
    for entry in cache.manifest.entries:
        if entry.label and entry.label not in readable:
            raise UserError(
                f"No example of {entry.label} is readable ({entry.id}: {cache.skipped[entry.id]}). "
                "Add one, or drop the class."
            )
    return distinct(load_clips(dataset))


def distinct(examples: Iterable[Clip]) -> list[Clip]:
    """Sorted by class, with each video once."""
    first: dict[object, Clip] = {}
    for clip in examples:
        content = b"".join(rows.tobytes() for rows in clip.rows.values())
        owner = first.setdefault(clip if clip.stillness == "blank" else content, clip)
        if owner.label != clip.label:
            raise UserError(
                f"{clip.id} is already an example of {owner.label}: it and {owner.id} are the same video. "
                "Keep it in one class."
            )
    return sorted(first.values(), key=lambda clip: (clip.label, clip.id))


def check_example_count(count: int) -> None:
    if count > MAX_EXAMPLES:
        raise UserError(
            f"{count:,} examples are past the limit of {MAX_EXAMPLES:,}. Keep fewer of each class."
        )


def as_clips(clips: Sequence[Clip]) -> Clips:
    """With their streams joined, as the tables' methods take them."""
    streams = {name: rows.shape[1] for clip in clips[:1] for name, rows in clip.rows.items()}
    ids, labels = [clip.id for clip in clips], [clip.label for clip in clips]
    rows = [list(clip.rows.values()) for clip in clips]
    return Clips(ids, labels, [join(each) if len(each) > 1 else each[0] for each in rows], streams=streams)


def read_descriptions(path: Path) -> dict[str, str]:
    labels, texts = ("label", "class", "name"), ("description", "descriptions")
    sheet = read_sheet(path, labels, texts)
    label, text = sheet.column(*labels), sheet.column(*texts)
    assert label is not None and text is not None
    described: dict[str, str] = {}
    for line, cells in sheet.rows:
        if cells[text] and described.setdefault(cells[label], cells[text]) != cells[text]:
            raise UserError(f"{path}, line {line}: {cells[label]} is described twice. Keep one description.")
    return described
