"""Cached videos in memory, and the checks that a set of examples must pass."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from features import thumbnails
from features.cache import FeatureCache, join
from features.errors import UserError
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


def load_clips(cache: FeatureCache) -> list[Clip]:
    """Those that could be read."""
    chosen = [entry for entry in cache.manifest.entries if entry.id in cache]
    ids, groups = [entry.id for entry in chosen], cache.manifest.groups or {}
    streams = zip(*(stream.read(ids) for stream in cache.streams.values()), strict=True)
    columns = zip(chosen, streams, cache.read(ids, "times"), cache.read(ids, "thumbnails"), strict=True)
    return [
        Clip(
            entry.id,
            entry.label,
            dict(zip(cache.streams, rows, strict=True)),
            entry.fingerprint,
            groups.get(entry.id, ""),
            float(times[0] + times[-1]),  # frames are taken at the centres of equal stretches
            thumbnails.stillness(strip),
        )
        for entry, rows, times, strip in columns
    ]


def load_examples(cache: FeatureCache) -> list[Clip]:
    readable = {entry.label for entry in cache.manifest.entries if entry.id in cache}
    for entry in cache.manifest.entries:
        if entry.label and entry.label not in readable:
            raise UserError(
                f"No example of {entry.label} is readable ({entry.id}: {cache.skipped[entry.id]}). "
                "Add one, or drop the class."
            )
    return distinct(load_clips(cache))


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
