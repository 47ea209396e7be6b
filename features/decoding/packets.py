"""Demuxing, seeking and decoding that carry on past damage."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

import av
import numpy as np
from av.container import InputContainer

from features.decoding.pictures import Decoded
from features.decoding.timeline import Timeline
from features.errors import UnreadableError

# These have no index, and a clock that may restart or be absent.
SOUGHT_BY_BYTE = av.format.Flags.ts_discont.value | av.format.Flags.no_timestamps.value


class Decoder:
    """On one thread. A packet that cannot be decoded gives no frame, and is counted."""

    def __init__(self, stream: av.VideoStream) -> None:
        self.codec = stream.codec_context
        self.codec.thread_count = 1
        self.errors = 0
        self._aspect = stream.sample_aspect_ratio
        # The codec's aspect can change on the way; a container that contradicts it has the last word.
        self._follows_codec = self._aspect == self.codec.sample_aspect_ratio
        self._marks_splices = stream.container.format.name == "mpegts"

    def is_broken(self, packet: av.Packet) -> bool:
        return packet.is_corrupt and not self._marks_splices

    def decode(self, packet: av.Packet | None) -> list[Decoded]:
        """None gives the frames held back, and makes ready for another key frame."""
        frames = []
        if packet is not None and self.is_broken(packet):
            self.errors += 1
            return []
        try:
            frames = self.codec.decode(packet)
        except av.FFmpegError as error:
            if isinstance(error, MemoryError):
                raise
            self.errors += 1
        aspect = (self._follows_codec and self.codec.sample_aspect_ratio) or self._aspect
        if packet is None:
            self.codec.flush_buffers()
        return [Decoded(frame, float(aspect or 1)) for frame in frames]


def main_stream(container: InputContainer) -> av.VideoStream:
    cover = av.stream.Disposition.attached_pic
    streams = [stream for stream in container.streams.video if not stream.disposition & cover]
    if not streams:
        raise UnreadableError("no video stream")
    best = container.streams.best("video")
    stream = next((stream for stream in streams if stream is best), streams[0])
    if stream.codec_context is None:
        raise UnreadableError("no decoder for its video codec")
    return stream


def demux(container: InputContainer, *streams: av.VideoStream) -> Iterator[av.Packet]:
    """The packets up to the end, or to where the container stops making sense."""
    with suppress(av.InvalidDataError, av.EOFError):
        yield from (packet for packet in container.demux(*streams) if packet.size)


def packets_from(path: str, timeline: Timeline, start: int) -> Iterator[tuple[Decoder, av.Packet]]:
    """The timeline's packets from number `start` on. Each has its number for a pts, and so has its frame."""
    for seeks in (True, False) if start or not timeline.is_whole else (False,):
        with av.open(path) as container:
            stream = main_stream(container)
            decoder = Decoder(stream)
            if seeks:
                packets = _sought(container, stream, timeline, start)
            elif timeline.is_whole:
                packets = islice(demux(container, stream), start, None)
            else:
                packets = _from_packet(demux(container, stream), timeline, start)
            number = None
            for number, packet in zip(range(start, len(timeline.packets)), packets, strict=False):
                packet.pts = number
                if packet.dts is not None:
                    packet.dts += int(timeline.shifts[number])
                yield decoder, packet
            if number is not None:
                return


def _sought(
    container: InputContainer, stream: av.VideoStream, timeline: Timeline, start: int
) -> Iterator[av.Packet]:
    """Nothing, if the seek misses."""
    # In MPEG-PS not every packet has a place of its own, and the first after a seek is a remnant.
    placed = np.flatnonzero(timeline.packets["pos"][: start + 1] >= 0)[-3:]
    try:
        if container.format.flags & SOUGHT_BY_BYTE:
            container.seek(int(timeline.packets["pos"][placed[0]]), unsupported_byte_offset=True)
        else:
            container.seek(int(timeline.packets["pts" if timeline.indexed else "dts"][start]), stream=stream)
        return islice(_from_packet(demux(container, stream), timeline, placed[-1]), start - placed[-1], None)
    except av.FFmpegError, ValueError, IndexError:
        return iter(())


def _from_packet(packets: Iterator[av.Packet], timeline: Timeline, start: int) -> Iterator[av.Packet]:
    row = timeline.packets[start]
    for packet in packets:
        if (packet.pos, packet.size) == (row["pos"], row["size"]):
            return chain([packet], packets)
        if (packet.pos or 0) > row["pos"]:
            break
    return iter(())
