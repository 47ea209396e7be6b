"""Read a file's packets into a Timeline, decoding next to nothing."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import chain

import av
import numpy as np
from av.container import InputContainer

from features.decoding.geometry import check_size
from features.decoding.packets import Decoder, demux, main_stream
from features.decoding.pictures import Decoded, needs_filters, turn_of
from features.decoding.timeline import PACKET, Footage, Timeline, filled, shifts_for
from features.errors import UnreadableError
from features.fingerprints import stamp

Span = tuple[float, float]  # seconds after the first frame

INDEXED_FORMATS = ("mov", "matroska")
STAMPED_FORMATS = (*INDEXED_FORMATS, "mpegts", "flv")
MARGIN_SECONDS = 2  # read around a span, since packets are not in showing order
SLACK_SECONDS = 0.5  # headers are often this far out
AVI_UNFINISHED = 1 << 30  # the frame count of a header that was never completed
H264_SPS = 7


def probe(path: str, span: Span | None = None, *, thorough: bool = False) -> Timeline:
    """`thorough` looks at every key frame for a change of picture, whatever the codec."""
    if span is None:
        return _probe(path, None, thorough)
    if _has_index(path, stamp(path)):
        try:
            part = _probe(path, span, thorough)
            if not part.shifts.any() and part.duration + MARGIN_SECONDS > span[1]:
                return part
        except UnreadableError:
            pass  # the whole file tells whether it is damaged or merely shorter
    return _remembered(path, stamp(path))


@lru_cache(4)
def _remembered(path: str, _stamp: str) -> Timeline:
    """Without an index only the packets before a span tell where it is, so each process reads them once."""
    return _probe(path, None, thorough=False)


@lru_cache(64)
def _has_index(path: str, _stamp: str) -> bool:
    with av.open(path) as container:
        return container.format.name.startswith(INDEXED_FORMATS)


class _Scan:
    """What is learnt from the packets as they pass."""

    def __init__(self, stream: av.VideoStream, thorough: bool) -> None:
        self._stream, self._decoder, self._thorough = stream, Decoder(stream), thorough
        self._headers: set[object] = set()
        self.first: Decoded | None = None
        self.changes = self.has_broken_packets = self.ends_broken = False
        self.latest, self.last_duration = -math.inf, 0

    def rows(self, packets: Iterator[av.Packet]) -> Iterator[tuple]:
        for packet in packets:
            pts, dts = (math.nan if time is None else time for time in (packet.pts, packet.dts))
            if packet.is_keyframe or self.first is None:
                self._look_at(packet)
            if not packet.is_discard and pts >= self.latest:
                self.latest, self.last_duration = pts, packet.duration or 0
            self.ends_broken = self._decoder.is_broken(packet)
            self.has_broken_packets |= self.ends_broken
            pos = -1 if packet.pos is None else packet.pos
            yield pts, dts, pos, packet.size, packet.is_keyframe, packet.is_discard
        if self.first is None:
            self.first = next(iter(self._decoder.decode(None)), None)

    def _look_at(self, packet: av.Packet) -> None:
        header = _picture_header(self._stream, packet)
        if self.first is None:
            self.first = next(iter(self._decoder.decode(packet)), None)
        elif not self.changes and (self._thorough if header is None else header not in self._headers):
            self._decoder.decode(None)
            for decoded in self._decoder.decode(packet) + self._decoder.decode(None):
                self.changes |= _shape(decoded) != _shape(self.first) or needs_filters(decoded.frame)
        self._headers.add(header)


def _probe(path: str, span: Span | None, thorough: bool) -> Timeline:
    with av.open(path) as container:
        stream, name = main_stream(container), container.format.name
        codec, tick = stream.codec_context, float(stream.time_base or 1)
        check_size(codec.width or 1, codec.height or 1)
        scan = _Scan(stream, thorough)
        rows, origin = scan.rows(demux(container, stream)), None
        if span:
            origin, rows = _around(container, stream, scan, rows, span)
        packets = np.fromiter(rows, PACKET)
        if scan.first is None or packets["is_hidden"].all():
            raise UnreadableError("no frame can be decoded")
        duration = scan.last_duration or 1 / (float(stream.guessed_rate or 25) * tick)
        shifts = shifts_for(
            packets, tick, duration, av.format.Flags.ts_discont.value & container.format.flags > 0
        )
        if name == "avi":  # it has no clock to reset, only a count
            shifts[:] = 0
        pts = packets["pts"] + shifts
        shown = np.sort(filled(pts[~packets["is_hidden"]], duration))
        is_named = not np.isnan(pts).any() and len(np.unique(pts)) == len(pts)
        timeline = Timeline(
            footage=_footage(stream, scan.first, scan.changes),
            tick=tick,
            packets=packets,
            shifts=shifts,
            shown=shown,
            last_duration=duration,
            origin=shown[0] if origin is None else origin,
            indexed=name.startswith(INDEXED_FORMATS) and is_named,
            stamped=(name.startswith(STAMPED_FORMATS) and is_named) or not codec.has_b_frames,
            is_whole=span is None,
            has_broken_packets=scan.has_broken_packets,
        )
        declared = 0.0
        if name.startswith(INDEXED_FORMATS):
            declared = (container.duration or 0) / av.time_base
        elif name == "avi" and scan.ends_broken and stream.frames < AVI_UNFINISHED:
            declared = stream.frames * tick
    if span:
        return timeline
    missing = _missing(path, (shown[-1] + duration) * tick, declared)
    return replace(timeline, missing=missing or (math.nan if scan.ends_broken else 0.0))


def _around(
    container: InputContainer, stream: av.VideoStream, scan: _Scan, rows: Iterator[tuple], span: Span
) -> tuple[float, Iterator[tuple]]:
    """The first frame's time, and the packets from a key frame before the span until well after it."""
    opening = []
    for row in rows:
        opening.append(row)
        if scan.first is not None:
            break
    times = [pts for pts, *_, is_hidden in opening if not is_hidden]
    if not times or np.isnan(times).any():
        raise UnreadableError("its first frame has no time")
    origin, tick = min(times), float(stream.time_base or 1)
    if span[0] > MARGIN_SECONDS:
        try:
            container.seek(int(origin + (span[0] - MARGIN_SECONDS) / tick), stream=stream)
        except (av.FFmpegError, OverflowError) as error:
            raise UnreadableError("it cannot be sought in") from error
        opening, rows = [], scan.rows(demux(container, stream))

    def until_after() -> Iterator[tuple]:
        for row in chain(opening, rows):
            yield row
            if row[1] > origin + (span[1] + MARGIN_SECONDS) / tick:
                return

    return origin, until_after()


def _footage(stream: av.VideoStream, first: Decoded, changes: bool) -> Footage:
    frame = first.frame
    check_size(frame.width * first.pixel_aspect, frame.height)
    return Footage(
        stream=stream.index,
        codec=stream.codec_context.name,
        pixel_format=frame.format.name,
        width=frame.width,
        height=frame.height,
        pixel_aspect=first.pixel_aspect,
        turn=turn_of(frame),
        is_interlaced=frame.interlaced_frame,
        is_plain=not (changes or needs_filters(frame)),
    )


def _shape(decoded: Decoded) -> tuple[int, int, float]:
    return decoded.frame.width, decoded.frame.height, decoded.pixel_aspect


def _picture_header(stream: av.VideoStream, packet: av.Packet) -> bytes | None:
    """The bytes of a key frame that would announce another picture, in the codecs that decord reads."""
    codec, content = stream.codec_context, memoryview(packet)
    if codec.name in ("vp8", "vp9"):
        head = bytes(content[:10]).ljust(10, b"\0")
        return head[3:] if codec.name == "vp8" else head[:8] + bytes([head[8] >> 4])
    if codec.name != "h264" or not (codec.extradata or b"").startswith(b"\1"):
        return None
    header = bytes(packet.get_sidedata("new_extradata")) if packet.has_sidedata("new_extradata") else b""
    width, place = (codec.extradata[4] & 3) + 1, 0  # type: ignore[index]
    while place + width < len(content):  # units, each after its length
        start = place + width
        place = start + int.from_bytes(content[place:start])
        if content[start] & 31 == H264_SPS:
            header += content[start:place]
    return header


def _missing(path: str, end: float, declared: float) -> float:
    """Sound or subtitles may outlast the picture; if nothing does, the file was cut off."""
    if end > declared - SLACK_SECONDS:
        return 0.0
    with av.open(path) as container:
        for packet in demux(container):
            if packet.pts is not None:
                end = max(end, float((packet.pts + (packet.duration or 0)) * (packet.time_base or 0)))
    return declared - end if end < declared - SLACK_SECONDS else 0.0
