"""A file or a folder of frames, or a span of either, as a player shows it."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain

import numpy as np

from features.decoding import readers
from features.decoding.frame_folders import FOLDER_RATE, numbered_frames, read_frame
from features.decoding.pictures import Decoded, Picture, Size, turned
from features.decoding.probing import SLACK_SECONDS, Span, probe
from features.decoding.timeline import Timeline
from features.errors import UnreadableError
from features.recipe import MAX_FRAMES

MUCH = 0.25  # with more than this share gone, what is left no longer stands for the video
ROUNDING_SECONDS = 1  # people round the end of a span up
Scaling = tuple[Size, str]  # and its interpolation


class Video(ABC):
    """Frames are numbered from 0, and times counted, from the start of the span."""

    decoder: str
    suits_decord = False  # it was asked for and can read this, though only if `read` is given `only`

    def __init__(self, starts: np.ndarray, end: float, tick: float, span: Span | None) -> None:
        """`starts` and `end` are in ticks after the file's first frame."""
        self._tick, self._damage = tick, readers.Damage()
        self.remarks: list[str] = []
        self._stretch, self._starts, self._length = range(len(starts)), starts, end
        if span:
            # A time typed in seconds names the frame that starts then, whichever way it was rounded.
            start, stop = (round(time / tick, 6) for time in span)
            self.remarks += filter(None, [check_span(span, end * tick)])
            first = max(0, int(np.searchsorted(starts, start, side="right")) - 1)
            self._stretch = range(first, max(first + 1, int(np.searchsorted(starts, stop))))
            self._starts = (starts[first : self._stretch.stop] - start).clip(0)
            self._starts[0], self._length = 0, min(stop, end) - start

    def __len__(self) -> int:
        return len(self._stretch)

    @property
    def duration(self) -> float:
        return float(self._length * self._tick)

    @property
    def times(self) -> np.ndarray:
        return self._starts * self._tick

    @property
    @abstractmethod
    def size(self) -> tuple[float, float]:
        """The first frame's width and height on a screen. A later picture may have another."""

    @property
    def note(self) -> str:
        """What was wrong with it, once it has been read."""
        counts = {"cannot be decoded": self._damage.lost, "decoded with errors": self._damage.patched}
        damage = [f"{count:,} of {len(self):,} frames {words}" for words, count in counts.items() if count]
        return "; ".join(self.remarks + damage)

    def sample(self, frames: int, fps: float | None) -> np.ndarray:
        """Indices of the frames showing at the centres of equal stretches of the clip."""
        count = max(1, round(self.duration * fps)) if fps else frames
        if count > MAX_FRAMES:
            raise UnreadableError(f"{count:,} frames is past the limit of {MAX_FRAMES:,}; lower --fps")
        centres = (2 * np.arange(count) + 1) * self._length / (2 * count)
        return np.searchsorted(self._starts, centres, side="right") - 1

    def showing(self, seconds: np.ndarray) -> np.ndarray:
        return (np.searchsorted(self.times, seconds, side="right") - 1).clip(0)

    def read(self, indices: Iterable[int], only: Scaling | None = None) -> Iterator[Picture]:
        """Each of these frames once, in order. `only` promises that no other scaling will be asked for."""
        wanted = sorted(set(map(int, indices)))
        in_file = [self._stretch[index] for index in wanted]
        # Counted by hand, so that the reader runs to its end: it may yet find that it miscounted.
        for position, decoded in enumerate(self._decode(in_file, only)):
            yield self._picture(wanted[position], decoded)
        if self._damage.lost > MUCH * len(self):
            raise UnreadableError(f"damaged: {self._damage.lost:,} of {len(self):,} frames cannot be decoded")

    @abstractmethod
    def _decode(self, wanted: list[int], only: Scaling | None) -> Iterator[Decoded]: ...

    def _picture(self, index: int, decoded: Decoded) -> Picture:
        return Picture(index, decoded)


class _File(Video):
    def __init__(self, path: str, timeline: Timeline, span: Span | None, reader: str) -> None:
        starts = timeline.shown - timeline.origin
        super().__init__(starts, starts[-1] + timeline.last_duration, timeline.tick, span)
        self._path, self._timeline, self._reader = path, timeline, reader
        self.decoder, self.suits_decord = "pyav", reader == "decord"
        if timeline.missing and not span:
            if timeline.missing > MUCH * (self.duration + timeline.missing) + SLACK_SECONDS:
                raise UnreadableError(_cut_off(timeline))
            self.remarks.append(_cut_off(timeline))

    @property
    def size(self) -> tuple[float, float]:
        footage = self._timeline.footage
        return turned((footage.width * footage.pixel_aspect, footage.height), footage.turn)

    def _decode(self, wanted: list[int], only: Scaling | None) -> Iterator[Decoded]:
        path, timeline = self._path, self._timeline
        if self._reader == "decord" and only:
            self.decoder, resizes = "decord", only[1] == "bilinear"  # the only filter that it has
            return readers.read_with_decord(path, timeline, wanted, only[0] if resizes else None)
        if self._reader in ("decord", "skipping"):
            return readers.read_skipping(path, timeline, wanted, self._damage)
        if self._reader == "in order":
            return readers.read_in_order(path, timeline, wanted, self._damage)
        return readers.read_through(path, timeline, wanted, self._damage, self._stretch)

    def _picture(self, index: int, decoded: Decoded) -> Picture:
        picture = Picture(index, decoded, self._timeline.footage.turn)
        if self.decoder == "decord":  # which may have resized it already
            picture.size = self.size
        return picture


class _Folder(Video):
    decoder = "pillow"

    def __init__(self, path: str, span: Span | None) -> None:
        self._files = numbered_frames(path)
        super().__init__(np.arange(len(self._files), dtype=float), len(self._files), 1 / FOLDER_RATE, span)
        self._lost: set[int] = set()

    @cached_property
    def size(self) -> tuple[float, float]:
        frame = self._showing(self._stretch.start).frame
        return frame.width, frame.height

    def _decode(self, wanted: list[int], only: Scaling | None) -> Iterator[Decoded]:
        return map(self._showing, wanted)

    def _showing(self, index: int) -> Decoded:
        """That picture, or in place of a damaged one the last before it."""
        stretch = self._stretch
        for number in chain(range(index, stretch.start - 1, -1), range(index + 1, stretch.stop)):
            if number not in self._lost and (frame := read_frame(self._files[number])):
                return Decoded(frame)
            self._lost.add(number)
            self._damage.lost = len(self._lost)
        raise UnreadableError("none of its pictures can be read")


def read_video[T](
    path: str, use: Callable[[Video], Iterable[T]], span: Span | None = None, decoder: str = "pyav"
) -> Iterator[T]:
    """Yield what `use` does. It is called again, to start over, whenever a reader gives up half-way."""
    if os.path.isdir(path):
        yield from use(_Folder(path, span))
        return
    timeline = probe(path, span)
    for reader in _readers_for(timeline, span, decoder):
        try:
            yield from use(_File(path, timeline, span, reader))
            return
        except readers.FrameMissingError:
            continue
        except readers.MiscountError as miscount:
            video = _File(path, timeline.recounted(miscount.times), span, reader)
            if readers.has_a_frame_in_each_packet(timeline) and len(video) < len(timeline.shown):
                lost, total = len(timeline.shown) - len(video), len(timeline.shown)
                video.remarks.append(f"{lost:,} of {total:,} frames cannot be decoded")
            yield from use(video)
            return


def measure(path: str) -> tuple[float, str]:
    """The seconds that a video really holds, whatever its header says, and a note if it is cut off."""
    if os.path.isdir(path):
        return _Folder(path, None).duration, ""
    timeline = probe(path)
    return timeline.duration, _cut_off(timeline)


def check_span(span: Span, duration: float) -> str:
    """Refuses a span that the video does not hold, and gives a note if only its end is missing."""
    start, stop = span
    words = f"the span {start:g}–{stop:g} s"
    if start < 0 or stop <= start:
        raise UnreadableError(f"{words} is empty")
    excess = stop - duration if math.isfinite(stop) else 0
    if start >= duration or excess > max(ROUNDING_SECONDS, MUCH * (stop - start)):
        raise UnreadableError(f"{words} lies past the end of the video, at {duration:.1f} s")
    return (
        f"{words} was cut to the end of the video, at {duration:.1f} s" if excess > ROUNDING_SECONDS else ""
    )


def _cut_off(timeline: Timeline) -> str:
    if math.isnan(timeline.missing):
        return f"cut off after {timeline.duration:.1f} seconds"
    whole = timeline.duration + timeline.missing
    return (
        f"truncated: it ends after {timeline.duration:.1f} of {whole:.1f} seconds" if timeline.missing else ""
    )


def _readers_for(timeline: Timeline, span: Span | None, decoder: str) -> list[str]:
    """The readers known to be right for this video, in the order to try them."""
    is_sound = not timeline.has_broken_packets
    can_skip = (
        timeline.stamped if span else timeline.indexed and is_sound
    ) and not timeline.footage.is_interlaced
    suited = {
        "decord": decoder == "decord" and not span and is_sound and readers.suits_decord(timeline),
        "skipping": can_skip,
        "in order": not span and is_sound,
        "through": True,
    }
    return [reader for reader, suits in suited.items() if suits]
