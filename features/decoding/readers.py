"""Three ways to get given frames of a video, scaled but not yet turned or cropped."""

import importlib.util
from collections.abc import Callable, Iterator

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from features.decoding.timeline import Timeline

# decord 0.6 is off by one on HEVC, lacks AV1, and buffers whole runs of large frames.
DECORD_CODECS = ("h264", "vp8", "vp9")
DECORD_MAX_PIXELS = 1920 * 1088


class FrameMissingError(Exception):
    """A reader that skips ahead did not get the frame that the index promised."""


class MiscountError(Exception):
    def __init__(self, decoded_pts: list[int | None]) -> None:
        super().__init__(f"{len(decoded_pts)} frames decode")
        self.decoded_pts = decoded_pts


class Scaler:
    def __init__(self, size: tuple[int, int], interpolation: str) -> None:
        self.size, self.interpolation = size, interpolation
        self._converter, self._resizer = VideoReformatter(), VideoReformatter()

    def __call__(self, frame: av.VideoFrame) -> np.ndarray:
        # Done in one step, colours round a level away from ffmpeg's, which shows in very dark frames.
        rgb = self._converter.reformat(frame, format="rgb24", threads=1)
        return self._resizer.reformat(
            rgb, *self.size, interpolation=self.interpolation.upper(), threads=1
        ).to_ndarray()


Reader = Callable[[str, Timeline, list[int], Scaler], Iterator[np.ndarray]]


def readers_for(timeline: Timeline, decoder: str) -> list[Reader]:
    """The readers known to be right for this video, in the order to try them."""
    suits_decord = (
        timeline.codec in DECORD_CODECS
        and timeline.pixel_format == "yuv420p"
        and timeline.turn == (1, 0, 0, 1)
        and timeline.width * timeline.height <= DECORD_MAX_PIXELS
        and len(timeline.shown) == len(timeline.packet_pts)  # it miscounts a stream copy's hidden lead-in
        and timeline.shown[0] >= 0
        and timeline.is_key[0]
        and not timeline.has_open_groups  # it lands a frame late in them
    )
    if not timeline.indexed:
        return [read_in_order]
    if decoder == "decord" and suits_decord and importlib.util.find_spec("decord"):
        return [read_with_decord, read_skipping, read_in_order]
    return [read_skipping, read_in_order]


def read_with_decord(path: str, timeline: Timeline, wanted: list[int], scale: Scaler) -> Iterator[np.ndarray]:
    import decord

    resizes = scale.interpolation == "bilinear"  # the only filter decord has
    width, height = scale.size if resizes else (-1, -1)
    try:
        reader = decord.VideoReader(path, width=width, height=height, num_threads=1)
        if len(reader) != len(timeline.shown):
            raise FrameMissingError
        for start in range(0, len(wanted), 32):
            batch = reader.get_batch(wanted[start : start + 32]).asnumpy()
            if start + 32 >= len(wanted):
                del reader  # left idle, it keeps decoding
            for pixels in batch:
                yield pixels if resizes else scale(av.VideoFrame.from_ndarray(pixels))
    except (RuntimeError, decord.DECORDError) as error:
        raise FrameMissingError from error


def read_skipping(path: str, timeline: Timeline, wanted: list[int], scale: Scaler) -> Iterator[np.ndarray]:
    """Decode only what the wanted frames depend on."""
    pending = timeline.shown[wanted].tolist()[::-1]
    try:
        for frame in _decode_needed(path, timeline, set(pending)):
            if frame.pts == pending[-1]:
                yield scale(frame)
                pending.pop()
                if not pending:
                    return
    except av.InvalidDataError as error:
        raise FrameMissingError from error
    raise FrameMissingError


def read_in_order(path: str, timeline: Timeline, wanted: list[int], scale: Scaler) -> Iterator[np.ndarray]:
    """Decode everything and count, which needs no trust in timestamps."""
    chosen = set(wanted)
    decoded_pts: list[int | None] = []
    with av.open(path) as container:
        for frame in container.decode(_single_threaded(container, timeline)):
            if len(decoded_pts) in chosen:
                yield scale(frame)
            # Where pts are guesses, a frame is shown at the dts of the packet that released it.
            decoded_pts.append(frame.pts if timeline.indexed else frame.dts)
    if len(decoded_pts) != len(timeline.shown):
        raise MiscountError(decoded_pts)


def _decode_needed(path: str, timeline: Timeline, wanted_pts: set[int]) -> Iterator[av.VideoFrame]:
    needed = _needed_packets(timeline, wanted_pts)
    # In HEVC a "non-reference" picture may still be one for a higher temporal layer.
    can_skip = timeline.codec == "h264"
    with av.open(path) as container:
        stream = _single_threaded(container, timeline)
        codec = stream.codec_context
        for number, packet in enumerate(packet for packet in container.demux(stream) if packet.size):
            if needed[number]:
                codec.skip_frame = "NONREF" if can_skip and packet.pts not in wanted_pts else "DEFAULT"
                yield from codec.decode(packet)
                if not needed[number + 1]:
                    yield from codec.decode(None)
                    codec.flush_buffers()


def _needed_packets(timeline: Timeline, wanted_pts: set[int]) -> np.ndarray:
    pts = timeline.packet_pts
    keys = np.flatnonzero(timeline.is_key)
    needed = np.zeros(len(pts) + 1, bool)
    for number in np.flatnonzero(np.isin(pts, list(wanted_pts))):
        # In an open group, frames shown before their key frame need the group before it.
        usable = keys[(keys <= number) & (pts[keys] <= pts[number])]
        needed[usable[-1] if len(usable) else 0 : number + 1] = True
    return needed


def _single_threaded(container: av.container.InputContainer, timeline: Timeline) -> av.VideoStream:
    stream = container.streams[timeline.stream]
    assert isinstance(stream, av.VideoStream)
    stream.codec_context.thread_count = 1
    return stream
