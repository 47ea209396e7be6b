"""Small videos whose frames show their own number, and ways to read them back."""

from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np

from features.decoding.video import read_video

RATE = 25
OPEN_GROUPS = {"x264-params": "keyint=12:scenecut=0:bframes=2:b-adapt=0:open-gop=1"}


def numbered_frame(number):
    bits = (number >> np.arange(10)) & 1
    return np.broadcast_to((255 * bits).repeat(8)[None, :, None], (48, 80, 3)).astype(np.uint8)


def number_on(pixels):
    return int((pixels[len(pixels) // 2, 4::8, 0] > 127) @ (1 << np.arange(10)))


def showing(frames, count, durations=None):
    ends = np.cumsum(durations or [1] * len(frames))
    return [frames[np.searchsorted(ends, (n + 0.5) * ends[-1] / count, side="right")] for n in range(count)]


def encode(path, frames, codec="libx264", options=None, *, first=0, muxer=None, flags=None, **context):
    """`frames` are numbers, RGB arrays or frames; `context` sets the encoder's attributes."""
    with av.open(str(path), "w", muxer, options=flags) as container:
        stream = container.add_stream(codec, RATE, options={"threads": "1"} | (options or {}))
        for number, frame in enumerate(frames):
            frame = numbered_frame(frame) if isinstance(frame, int) else frame
            frame = av.VideoFrame.from_ndarray(frame) if isinstance(frame, np.ndarray) else frame
            if number == 0:
                for name, value in ({"width": frame.width, "height": frame.height} | context).items():
                    setattr(stream.codec_context, name, value)
            frame.pts, frame.time_base = first + number, Fraction(1, RATE)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def remux(path, *sources):
    """One stream of all these files' packets, one file after another."""
    with av.open(str(path), "w") as joined:
        stream, offset = None, 0
        for source in sources:
            with av.open(str(source)) as container:
                stream = stream or joined.add_stream_from_template(container.streams.video[0])
                packets = [packet for packet in container.demux() if packet.size]
                step = round(1 / RATE / packets[0].time_base)
                for number, packet in enumerate(packets, offset):
                    packet.pts = packet.dts = number * step
                    packet.stream = stream
                    joined.mux(packet)
                offset += len(packets)
    return path


def spoil(path, numbers):
    """Make these packets of an H.264 MP4 undecodable."""
    with av.open(str(path)) as container:
        places = [packet.pos for packet in container.demux() if packet.size]
    content = bytearray(path.read_bytes())
    for number in numbers:
        content[places[number] : places[number] + 4] = b"\x7f\xff\xff\xff"
    path.write_bytes(content)


class Seen(NamedTuple):
    pixels: list
    times: list
    note: str
    decoder: str

    @property
    def numbers(self):
        return list(map(number_on, self.pixels))


def watch(path, count=10, *, fps=None, span=None, decoder="decord"):
    """Evenly spaced frames, each at its own size on a screen."""

    def use(video):
        centres = video.sample(count, fps)
        only = (tuple(map(round, video.size)), "bilinear")
        shown = {one.index: one.scaled(tuple(map(round, one.size))) for one in video.read(centres, only)}
        yield Seen(
            [shown[index] for index in centres], video.times[centres].tolist(), video.note, video.decoder
        )

    return list(read_video(str(path), use, span, decoder))[-1]
