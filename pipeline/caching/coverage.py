"""How much of a data set has features, and which of it evaluation may use."""

from collections import Counter
from dataclasses import dataclass

from features.cache import FeatureCache
from features.manifest import PARTS, Entry
from pipeline.runtime.messages import counted

EPISODE_VIDEOS = 6  # five supports and a query
NAMED_CLASSES = 12


@dataclass(frozen=True)
class ClassCoverage:
    part: str
    label: str
    listed: int
    cached: int
    usable: int


def usable_entries(cache: FeatureCache) -> list[Entry]:
    """Cached entries, each file content once: a copy would leak across parts, or from support to query."""
    rank = {part: -number for number, part in enumerate(PARTS)}  # the test part keeps its copy
    first: dict[str, Entry] = {}
    for entry in sorted(cache.manifest.entries, key=lambda entry: rank.get(entry.part, 1)):
        if entry.id in cache:
            first.setdefault(entry.fingerprint, entry)
    return sorted(first.values(), key=lambda entry: (entry.label, entry.id))


def coverage(cache: FeatureCache) -> list[ClassCoverage]:
    entries = [entry for entry in cache.manifest.entries if entry.label]
    listed = Counter((entry.part, entry.label) for entry in entries)
    cached = Counter(entry.label for entry in entries if entry.id in cache)
    usable = Counter(entry.label for entry in usable_entries(cache))
    return [
        ClassCoverage(*key, count, cached[key[1]], usable[key[1]]) for key, count in sorted(listed.items())
    ]


def describe_coverage(classes: list[ClassCoverage], part: str, limit: int | None = NAMED_CLASSES) -> str:
    def named(names: list[str]) -> str:
        more = f" and {len(names) - limit} more" if limit and len(names) > limit else ""
        return ", ".join(names[:limit]) + more

    rows = [row for row in classes if row.part == part]
    cached, listed = sum(row.cached for row in rows), sum(row.listed for row in rows)
    text = f"{part or 'no split'}: {counted(len(rows), 'class', 'classes')}, {cached:,} of {listed:,} cached."
    if gaps := sorted(
        (row for row in rows if row.cached < row.listed), key=lambda row: row.cached / row.listed
    ):
        text += f" Incomplete: {named([f'{row.label} {row.cached}/{row.listed}' for row in gaps])}."
    if copies := cached - sum(row.usable for row in rows):
        text += f" {copies:,} byte-identical copies are left out of evaluation."
    if small := [row.label for row in rows if part and row.usable < EPISODE_VIDEOS]:
        text += f" Too small for a 5-shot episode: {named(small)}."
    return text
