"""Slide a window along recordings, and join the head's verdicts into events."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from models.head.classifier import Head
from models.head.streams import pool
from pipeline.labelling.examples import Clip
from pipeline.locating.recordings import Span, Stretch
from pipeline.locating.segments import best_path, novelty, runs
from pipeline.locating.tracks import Rows, Track, Tracks, stacked

BLOCK_STEPS = 1024  # of a recording, read at once
PILE_WINDOWS = 8192  # judged together, since the head learns from the pile how common "none" is
REMEMBERED_BYTES = 300_000_000  # of pooled windows, kept for the search after the next answer
POOLED_ROWS = 16_384  # at once
FLOOR = 0.02  # added to each chance, so that no one window can force an event
CHANGE_COST = 2.0  # in log chance for each step of the window, where the picture changes as usual


class Found(NamedTuple):
    span: Span
    label: int
    confidence: float
    nearest: int  # of the examples' windows; -1 for a class known by name


class Block(NamedTuple):
    windows: Rows  # pooled, from each step that a whole window starts at
    novelty: np.ndarray  # for each step


class Judged(NamedTuple):
    chances: np.ndarray  # (windows, classes and then none)
    nearest: np.ndarray  # (windows, classes)
    novelty: np.ndarray


class Search:
    def __init__(self, tracks: Tracks, width: int) -> None:
        self._tracks, self._width = tracks, width
        self._blocks: dict[tuple[Stretch, int], Block] = {}
        self._bytes = 0

    def example_windows(self, source: Stretch | Clip, seconds: float, most: int) -> Rows:
        """Pooled windows that overlap by half, or fewer spread over the example."""
        steps = self._tracks.steps(seconds)
        count = int(np.clip(round(2 * steps / self._width - 1), 1, most))
        spare = max(0, steps - self._width)
        starts = np.round(np.linspace(0, spare, count) if count > 1 else [spare / 2]).astype(int)
        if isinstance(source, Clip):
            return self._pooled(self._tracks.of_clip(source.rows, seconds), starts)
        if steps <= BLOCK_STEPS:
            return self._pooled(self._tracks.read(source), starts)
        return stacked(
            [self._pooled(self._read(source, at, at + self._width), np.zeros(1, int)) for at in starts]
        )

    def events(
        self, stretches: Sequence[Stretch], head: Head, n_classes: int, closed: bool
    ) -> Iterator[tuple[Stretch, Found]]:
        """Each stretch must be cached from end to end."""
        judged = self._judge(stretches, head, n_classes, closed)
        for stretch in stretches:
            whole = Judged(*map(np.concatenate, zip(*judged[stretch], strict=True)))
            yield from ((stretch, found) for found in self._join(stretch, whole, closed))

    def _judge(
        self, stretches: Sequence[Stretch], head: Head, n_classes: int, closed: bool
    ) -> dict[Stretch, list[Judged]]:
        places = [
            (stretch, first)
            for stretch in dict.fromkeys(stretches)
            for first in range(0, self._count(stretch), BLOCK_STEPS)
        ]
        # Dealt out in turn, so that each pile is a sample of all the footage.
        n_piles = -(-sum(map(self._count, stretches)) // PILE_WINDOWS)
        done = {}
        for pile in filter(None, (places[turn::n_piles] for turn in range(n_piles))):
            blocks = [self._block(*place) for place in pile]
            said = head.label(stacked([block.windows for block in blocks]), closed=closed, use_pile=False)
            real = said.probabilities[:, :n_classes] + 1e-30
            chances = np.c_[real / real.sum(1, keepdims=True) * said.known[:, None], 1 - said.known]
            ends = np.cumsum([len(next(iter(block.windows.values()))) for block in blocks])[:-1]
            columns = chances.astype(np.float32), said.nearest[:, :n_classes].astype(np.int16)
            parts = zip(*(np.split(column, ends) for column in columns), strict=True)
            done |= {
                at: Judged(*part, block.novelty) for at, part, block in zip(pile, parts, blocks, strict=True)
            }
        judged = defaultdict(list)
        for place in places:
            judged[place[0]].append(done[place])
        return judged

    def _join(self, stretch: Stretch, judged: Judged, closed: bool) -> Iterator[Found]:
        steps, (chances, nearest, novel) = len(judged.novelty), judged
        # A step takes the window centred on it, or the two that are half a step off.
        early, late = (
            (np.arange(steps) - back // 2).clip(0, len(chances) - 1)
            for back in (self._width, self._width - 1)
        )
        scores = np.log(chances + FLOOR)
        if closed:
            scores[:, -1] = -np.inf
        path = best_path((scores[early] + scores[late]) / 2, CHANGE_COST * self._width / novel)
        for first, stop, label in runs(path):
            if label < nearest.shape[1]:
                inside = late[first:stop]
                start, end = (round(stretch.start + stretch.seconds * at / steps, 2) for at in (first, stop))
                like = nearest[inside[chances[inside, label].argmax()], label]
                yield Found((start, end), label, float(chances[inside, label].mean()), int(like))

    def _count(self, stretch: Stretch) -> int:
        """Its windows."""
        return max(1, self._tracks.steps(stretch.seconds) - self._width + 1)

    def _block(self, stretch: Stretch, first: int) -> Block:
        if (stretch, first) in self._blocks:
            return self._blocks[stretch, first]
        count = min(BLOCK_STEPS, self._count(stretch) - first)
        track = self._read(stretch, first, first + count + self._width - 1)
        is_last = first + count == self._count(stretch)
        block = Block(self._pooled(track, np.arange(count)), novelty(track)[: None if is_last else count])
        self._bytes += sum(vectors.nbytes for vectors in block.windows.values())
        if self._bytes <= REMEMBERED_BYTES:
            self._blocks[stretch, first] = block
        return block

    def _read(self, stretch: Stretch, first: int, stop: int) -> Track:
        step = stretch.seconds / self._tracks.steps(stretch.seconds)
        return self._tracks.read(stretch.within(stretch.start + first * step, stretch.start + stop * step))

    def _pooled(self, track: Track, starts: np.ndarray) -> Rows:
        size = max(1, POOLED_ROWS // (self._width * sum(rows.shape[1] for rows in track.rows.values())))
        batches = (track.windows(starts[at : at + size], self._width) for at in range(0, len(starts), size))
        return stacked([{name: pool(name, rows) for name, rows in batch.items()} for batch in batches])
