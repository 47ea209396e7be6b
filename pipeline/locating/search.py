"""Slide a window along recordings, and join the head's verdicts into events."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pipeline.labelling.examples import Clip
from pipeline.locating.judging import Judge
from pipeline.locating.recordings import Span, Stretch
from pipeline.locating.segments import REACH, best_path, novelty, runs, windows_around
from pipeline.locating.tracks import Track, Tracks, Windows

BLOCK_STEPS = 1024  # of a recording, read at once
PILE_STEPS = 16_384  # judged together, since the head learns from the pile what "none" looks like
REMEMBERED_BYTES = 150_000_000  # of pooled windows, kept for the search after the next answer
FLOOR = 0.02  # added to each chance, so that no one window can force an event
NOVELTY_RANGE = (0.5, 8.0)
CHANGE_COST = 1.0  # in log chance for each step of the window, where the picture changes as usual


class Found(NamedTuple):
    span: Span
    label: int
    confidence: float
    nearest: int  # of the examples' windows; -1 for a class known by name


class Block(NamedTuple):
    windows: Windows
    which: np.ndarray  # each step's window
    novelty: np.ndarray


class Judged(NamedTuple):
    chances: np.ndarray  # (steps, classes), and unless closed a last column for none
    nearest: np.ndarray  # (steps, classes)
    novelty: np.ndarray


class Search:
    def __init__(self, tracks: Tracks, width: int) -> None:
        self._tracks, self._width = tracks, width
        self._blocks: dict[tuple[Stretch, int], Block] = {}
        self._bytes = 0

    def example_windows(self, source: Stretch | Clip, seconds: float, most: int) -> Windows:
        """Pooled windows that overlap by half, or fewer spread over the example."""
        steps, width = self._tracks.steps(seconds), self._width
        count, spare = int(np.clip(round(2 * steps / width - 1), 1, most)), max(0, steps - width)
        starts = np.round(np.linspace(0, spare, count) if count > 1 else [spare / 2]).astype(int)
        if isinstance(source, Clip):
            return self._tracks.of_clip(source.rows, seconds).windows(starts, width)
        if steps <= BLOCK_STEPS:
            return self._tracks.read(source).windows(starts, width)
        pieces = (self._read(source, at, at + width) for at in starts)
        return Windows.stacked([piece.windows(np.zeros(1, int), width) for piece in pieces])

    def events(self, stretches: Sequence[Stretch], judge: Judge) -> Iterator[tuple[Stretch, Found]]:
        """Each stretch must be cached from end to end."""
        firsts = {one: range(0, self._tracks.steps(one.seconds), BLOCK_STEPS) for one in stretches}
        places = [(stretch, first) for stretch in firsts for first in firsts[stretch]]
        n_piles = -(-sum(steps.stop for steps in firsts.values()) // PILE_STEPS)
        judged: dict[tuple[Stretch, int], Judged] = {}
        # Dealt out in turn, so that each pile is a sample of all the footage.
        for pile in filter(None, (places[turn::n_piles] for turn in range(n_piles))):
            blocks = [self._block(*place) for place in pile]
            judged |= dict(zip(pile, _judged(blocks, judge), strict=True))
        for stretch in stretches:
            parts = zip(*(judged[stretch, first] for first in firsts[stretch]), strict=True)
            yield from (
                (stretch, found) for found in self._join(stretch, Judged(*map(np.concatenate, parts)))
            )

    def _join(self, stretch: Stretch, judged: Judged) -> Iterator[Found]:
        chances, nearest, novel = judged
        costs = CHANGE_COST * self._width / novel.clip(*NOVELTY_RANGE)
        for first, stop, label in runs(best_path(np.log(chances + FLOOR), costs)):
            if label < nearest.shape[1]:
                start, end = (
                    round(stretch.start + stretch.seconds * at / len(novel), 2) for at in (first, stop)
                )
                inside = chances[first:stop, label]
                yield Found(
                    (start, end), label, float(inside.mean()), int(nearest[first + inside.argmax(), label])
                )

    def _block(self, stretch: Stretch, first: int) -> Block:
        if (stretch, first) in self._blocks:
            return self._blocks[stretch, first]
        margin = 2 * self._width + REACH
        before = min(first, margin)
        track = self._read(stretch, first - before, first + BLOCK_STEPS + margin)
        novel, own = novelty(track), slice(before, before + BLOCK_STEPS)
        # Sorted by width, so that the windows of each width are pooled together and stay in order.
        windows, which = np.unique(windows_around(novel, self._width)[own], axis=0, return_inverse=True)
        widths, starts = windows.T
        cut = Windows.stacked([track.windows(starts[widths == width], width) for width in np.unique(widths)])
        block = Block(cut, which.ravel(), novel[own])
        self._bytes += sum(vectors.nbytes for vectors in cut.pooled.values())
        if self._bytes <= REMEMBERED_BYTES:
            self._blocks[stretch, first] = block
        return block

    def _read(self, stretch: Stretch, first: int, stop: int) -> Track:
        step = stretch.seconds / self._tracks.steps(stretch.seconds)
        return self._tracks.read(stretch.within(stretch.start + first * step, stretch.start + stop * step))


def _judged(blocks: list[Block], judge: Judge) -> Iterator[Judged]:
    chances, nearest = judge(Windows.stacked([block.windows for block in blocks]))
    offset = 0
    for block in blocks:
        rows = offset + block.which
        yield Judged(chances[rows], nearest[rows], block.novelty)
        offset = rows.max() + 1
