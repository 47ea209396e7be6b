"""Recordings and examples, cut into chunks that are cached like any other clips.

Chunks are what makes a long recording cheap: the cores share them, memory holds a few at a time, and a
run that is killed resumes at the next shard.
"""

from collections.abc import Container, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from features.errors import UnreadableError, UserError
from features.fingerprints import Fingerprints
from features.manifest import Manifest
from features.storage import read_record, write_record
from pipeline.caching.dataset import Dataset, recipe_for
from pipeline.caching.fingerprinting import Fingerprinted
from pipeline.caching.settings import Extraction
from pipeline.data.collection import Collection, Item
from pipeline.labelling.class_names import NONE, is_none
from pipeline.runtime.workspace import Workspace

Span = tuple[float, float]
CHUNK_SECONDS = 32
MOTION_FPS = 8  # it is cheap, and a step sees only a twelfth of a second
MAX_FPS = 60


@dataclass(frozen=True)
class Stretch:
    """A recording, or an example, with the chunks of its file that hold it."""

    item: Item
    fingerprint: str  # of the whole file
    start: float
    end: float
    chunks: tuple[Span, ...]

    @property
    def seconds(self) -> float:
        return self.end - self.start

    def within(self, start: float, end: float) -> Stretch:
        chunks = tuple(chunk for chunk in self.chunks if chunk[0] < end and chunk[1] > start)
        return replace(self, start=max(start, self.start), end=min(end, self.end), chunks=chunks)


def stretch_of(item: Item, fingerprint: str, start: float, end: float) -> Stretch:
    """The last chunk takes what is left over, so that none is a sliver."""
    count = max(1, round((end - start) / CHUNK_SECONDS))
    borders = [start + CHUNK_SECONDS * number for number in range(count)] + [end]
    return Stretch(item, fingerprint, start, end, tuple(pairwise(borders)))


class Footage:
    """The recordings to search and the examples, with the one data set that caches them all."""

    def __init__(
        self, space: Workspace, extraction: Extraction, pile: Collection, examples: Sequence[Item]
    ) -> None:
        self._example_items, self._lengths = examples, Lengths(space)
        self.notes: dict[str, str] = {}  # on files that are read in spite of a fault, by id
        self.skipped: dict[str, str] = {}  # files and spans that cannot be read at all
        prints = Fingerprints(space.root, str(pile.root))
        present = [item for item in (*examples, *pile.items) if not item.problem]
        prints.update(item.path for item in present)
        self._lengths.update({prints[item.path]: item.path for item in present if prints[item.path]})
        self.recordings = self._stretches(pile.items, prints, {})
        self.examples = self._stretches(examples, prints, {one.fingerprint: one for one in self.recordings})
        self.check_classes({one.item.label for one in self.examples}, self.skipped)
        if not self.recordings:
            video, reason = next((item.id, self.skipped[item.id]) for item in pile.items)
            raise UserError(f"No recording in {pile.name} is readable ({video}: {reason}).")
        chunks: dict[tuple[str, Span], Item] = {}
        for one in (*self.recordings, *self.examples):
            for start, end in one.chunks:
                chunk = Item(f"{one.item.id} at {start:g}–{end:g} s", "", one.item.path, span=(start, end))
                chunks.setdefault((one.fingerprint, (start, end)), chunk)
        unread = [Item(video, "", "", problem=reason) for video, reason in self.skipped.items()]
        files = Fingerprinted(space, replace(pile, items=[*chunks.values(), *unread]))
        recipe = recipe_for(space, extraction)
        assert recipe.fps
        if recipe.fps > MAX_FPS:
            raise UserError(f"Locate takes --fps up to {MAX_FPS}, and {recipe.fps:g} is more.")
        self.recipe = replace(recipe, motion_fps=recipe.fps * max(1, round(MOTION_FPS / recipe.fps)))
        manifest = Manifest(pile.name, self.recipe, files.entries)
        self.dataset = Dataset(space, manifest, files, extraction.weights)

    def check_classes(self, readable: Container[str], reasons: Mapping[str, str]) -> None:
        """Each class needs an example that can be read."""
        for item in self._example_items:
            if item.label not in readable and not is_none(item.label or NONE):
                why = next(
                    (f" ({name}: {why})" for name, why in reasons.items() if name.startswith(item.id)), ""
                )
                raise UserError(f"No example of {item.label} is readable{why}. Add one, or drop the class.")

    def recall(self, video: str, fingerprint: str) -> Stretch | None:
        """A recording that this work folder has seen, though its file may be gone."""
        known = self._lengths.known.get(fingerprint)
        return stretch_of(Item(video, "", ""), fingerprint, 0.0, known[0]) if known else None

    def _stretches(
        self, items: Sequence[Item], prints: Fingerprints, searched: Mapping[str, Stretch]
    ) -> list[Stretch]:
        from features.decoding.video import check_span

        stretches = []
        for item in items:
            fingerprint = "" if item.problem else prints[item.path]
            try:
                if problem := item.problem or prints.problems.get(item.path):
                    raise UnreadableError(problem)
                duration, note = self._lengths[fingerprint]
                note = check_span(item.span, duration) if item.span else note
            except UnreadableError as error:
                self.skipped[item.id] = str(error)
                continue
            start, end = (item.span[0], min(item.span[1], duration)) if item.span else (0.0, duration)
            if fingerprint in searched:  # so an example from a recording costs no decoding
                stretches.append(replace(searched[fingerprint].within(start, end), item=item))
            else:
                stretches.append(stretch_of(item, fingerprint, start, end))
            if note:
                self.notes[item.id] = note
        return stretches


class Lengths:
    """Each file's seconds and note, by fingerprint. Finding them reads the whole file, so they are kept."""

    def __init__(self, space: Workspace) -> None:
        self._path: Path = space.root / "fingerprints" / "lengths.json"
        self._cores = space.cores
        self.known: dict[str, tuple[float, str]] = {}
        self._problems: dict[str, str] = {}
        with suppress(FileNotFoundError, KeyError, UserError):
            self.known = read_record(self._path)["files"]

    def __getitem__(self, fingerprint: str) -> tuple[float, str]:
        if fingerprint in self._problems:
            raise UnreadableError(self._problems[fingerprint])
        return self.known[fingerprint]

    def update(self, paths: Mapping[str, str]) -> None:
        if new := [fingerprint for fingerprint in paths if fingerprint not in self.known]:
            with ThreadPoolExecutor(self._cores) as threads:
                list(threads.map(self._measure, new, [paths[fingerprint] for fingerprint in new]))
            write_record(self._path, files=self.known)

    def _measure(self, fingerprint: str, path: str) -> None:
        import av

        from features.decoding.video import measure

        try:
            seconds, note = measure(path)
            self.known[fingerprint] = round(seconds, 6), note
        except UnreadableError as error:
            self._problems[fingerprint] = str(error)
        except (av.FFmpegError, OSError) as error:
            self._problems[fingerprint] = f"not a readable video: {error.strerror}"
