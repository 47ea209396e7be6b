"""Four ways to get given frames of a file, from the fastest to the most forgiving."""

import importlib.util
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import av
import numpy as np

from features.decoding.packets import packets_from
from features.decoding.pictures import UNTURNED, Decoded, Size
from features.decoding.timeline import Timeline

# decord 0.6 is off by one on HEVC, lacks AV1, and buffers whole runs of large frames.
DECORD_CODECS = ("h264", "vp8", "vp9")
DECORD_MAX_PIXELS = 1920 * 1088


class FrameMissingError(Exception):
    """A reader did not get the frame that the timeline promised."""


class MiscountError(Exception):
    def __init__(self, times: list[float]) -> None:
        super().__init__(f"{len(times)} frames decode")
        self.times = times


@dataclass
class Damage:
    """Frames that a reader met."""

    lost: int = 0
    patched: int = 0  # the decoder covered up what it could not read

    def check(self, frame: av.VideoFrame) -> None:
        self.patched += bool(frame.is_corrupt or frame.decode_error_flags)


def suits_decord(timeline: Timeline) -> bool:
    footage = timeline.footage
    return bool(
        timeline.indexed
        and footage.codec in DECORD_CODECS
        and footage.pixel_format == "yuv420p"
        and footage.turn == UNTURNED
        and footage.is_plain
        and footage.width * footage.height <= DECORD_MAX_PIXELS
        and not timeline.packets["is_hidden"].any()  # it miscounts a stream copy's hidden lead-in
        and timeline.shown[0] >= 0
        and timeline.packets["is_key"][0]
        and not timeline.has_open_groups  # it lands a frame late in them
        and not timeline.shifts.any()
        and importlib.util.find_spec("decord")
    )


def read_with_decord(
    path: str, timeline: Timeline, wanted: list[int], size: Size | None
) -> Iterator[Decoded]:
    """With a size it resizes, bilinearly."""
    import decord

    width, height = size or (-1, -1)
    try:
        reader = decord.VideoReader(path, width=width, height=height, num_threads=1)
        if len(reader) != len(timeline.shown):
            raise FrameMissingError
        for start in range(0, len(wanted), 32):
            batch = reader.get_batch(wanted[start : start + 32]).asnumpy()
            if start + 32 >= len(wanted):
                del reader  # left idle, it keeps decoding
            for pixels in batch:
                yield Decoded(av.VideoFrame.from_ndarray(pixels), timeline.footage.pixel_aspect)
    except (RuntimeError, decord.DECORDError) as error:
        raise FrameMissingError from error


def read_skipping(path: str, timeline: Timeline, wanted: list[int], damage: Damage) -> Iterator[Decoded]:
    """Decode only what the wanted frames depend on."""
    pending = timeline.order[wanted].tolist()[::-1]
    for decoded in _decode_needed(path, timeline, set(pending)):
        damage.check(decoded.frame)
        if decoded.frame.interlaced_frame:  # its neighbours may have been skipped
            break
        if decoded.frame.pts == pending[-1]:
            yield decoded
            pending.pop()
            if not pending:
                return
    raise FrameMissingError


def read_in_order(path: str, timeline: Timeline, wanted: list[int], damage: Damage) -> Iterator[Decoded]:
    """Decode a whole file and count, which needs no trust in timestamps."""
    chosen = set(wanted)
    times: list[float] = []
    errors: list[int] = []
    for decoded in _with_neighbours(_decode_from(path, timeline, 0, errors)):
        if errors:
            raise FrameMissingError
        frame = decoded.frame
        damage.check(frame)
        if len(times) in chosen:
            yield decoded
        # Where pts are guesses, a frame is shown at the dts of the packet that released it.
        time = timeline.pts[frame.pts] if timeline.indexed and frame.pts is not None else frame.dts
        times.append(math.nan if time is None else time)
    if errors or not times:
        raise FrameMissingError
    if len(times) != len(timeline.shown):
        raise MiscountError(times)


def read_through(
    path: str, timeline: Timeline, wanted: list[int], damage: Damage, stretch: range
) -> Iterator[Decoded]:
    """Decode a stretch of frames. As in a player, a frame stays up until there is another to show."""
    start = timeline.key_for(timeline.order[stretch.start])
    if start and (timeline.footage.is_interlaced or not timeline.stamped):
        start = timeline.key_for(start - 1)  # for the frame before, and those that lead an open group
    errors: list[int] = []
    pending, held, seen = wanted[::-1], None, 0
    for index, decoded in _placed(timeline, _with_neighbours(_decode_from(path, timeline, start, errors))):
        while pending and pending[-1] < index:
            pending.pop()
            yield held or decoded
        if index >= stretch.stop:
            break
        held = decoded
        if index in stretch:
            seen += 1
            damage.check(decoded.frame)
    damage.lost = int(np.isin(timeline.order[stretch.start : stretch.stop], errors).sum())
    if has_a_frame_in_each_packet(timeline) or held is None:
        damage.lost = max(damage.lost, len(stretch) - seen)
    if held is not None:
        yield from (held for _ in pending)


def has_a_frame_in_each_packet(timeline: Timeline) -> bool:
    """Elsewhere a packet may hold one field, a frame that is never shown, or "the same again"."""
    footage = timeline.footage
    return timeline.stamped and footage.codec in ("h264", "hevc", "av1") and not footage.is_interlaced


def _placed(timeline: Timeline, frames: Iterable[Decoded]) -> Iterator[tuple[int, Decoded]]:
    """Each frame's index: by its time where that can be trusted, or else counted from its key frame."""
    places = np.zeros(len(timeline.packets), int)
    places[timeline.order] = np.arange(len(timeline.order))
    index = -1
    for decoded in frames:
        number = decoded.frame.pts or 0
        if timeline.stamped:
            index = max(index, int(places[number]))
        else:
            key = np.searchsorted(timeline.keys, number, side="right") - 1
            index = max(index + 1, int(timeline.keys[key]) if key >= 0 else 0)
        yield min(index, len(timeline.order) - 1), decoded


def _decode_from(path: str, timeline: Timeline, start: int, errors: list[int]) -> Iterator[Decoded]:
    """Adds to `errors` the number of each packet that cannot be decoded."""
    for decoder, packet in packets_from(path, timeline, start):
        number = packet.pts or 0
        frames = decoder.decode(packet)
        if decoder.errors > len(errors):
            errors.append(number)
        yield from frames
        if number == len(timeline.packets) - 1:
            yield from decoder.decode(None)


def _with_neighbours(frames: Iterable[Decoded]) -> Iterator[Decoded]:
    before = current = None
    for after in chain(frames, [None]):
        if current is not None:
            yield current._replace(neighbours=((before or current).frame, (after or current).frame))
        before, current = current, after


def _decode_needed(path: str, timeline: Timeline, wanted: set[int]) -> Iterator[Decoded]:
    needed = np.zeros(len(timeline.packets) + 1, bool)
    for number in wanted:
        needed[timeline.key_for(number) : number + 1] = True
    # In HEVC a "non-reference" picture may still be one for a higher temporal layer.
    can_skip = timeline.footage.codec == "h264"
    last = max(wanted)
    for decoder, packet in packets_from(path, timeline, int(needed.argmax())):
        number = packet.pts or 0
        if needed[number]:
            decoder.codec.skip_frame = "NONREF" if can_skip and number not in wanted else "DEFAULT"
            frames = decoder.decode(packet) + ([] if needed[number + 1] else decoder.decode(None))
            if decoder.errors:
                return
            yield from frames
        if number == last:
            return
