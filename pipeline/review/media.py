"""The videos of a run, cut on demand into short pieces that any browser plays."""

import io
import math
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

import av
import numpy as np

from features.cache import FeatureCache
from features.decoding.video import Video, measure, read_video
from features.storage import digest
from pipeline.data.collection import Item

PIECE_SECONDS = 8
LONG_SIDE, MAX_RATE = 720, 32
CLOCK = Fraction(1, 1000)
FORMATS = {  # by extension: the encoder, and its options for speed
    "mp4": ("libx264", {"preset": "ultrafast", "crf": "22", "g": "25"}),
    "webm": ("libvpx", {"deadline": "realtime", "cpu-used": "8", "crf": "10", "b": "3M", "g": "25"}),
}


@dataclass(frozen=True)
class Source:
    path: str
    span: tuple[float, float] | None
    id: str
    cache: FeatureCache | None  # which holds its thumbnails
    seconds: float  # 0 if not yet known


class Media:
    """Requests name a video by a token from here, and never by its path."""

    def __init__(self) -> None:
        self.sources: dict[str, Source] = {}
        self._decoding = threading.Lock()  # FFmpeg's converters are shared within a process
        self.piece = lru_cache(48)(self._piece)
        self.duration = lru_cache(4096)(self._duration)

    def add(self, item: Item, fingerprint: str, cache: FeatureCache | None = None, seconds: float = 0) -> str:
        token = digest(fingerprint, item.span)
        self.sources[token] = Source(item.path, item.span, item.id, cache, seconds)
        return token

    def thumbnails(self, token: str) -> bytes:
        source = self.sources[token]
        return source.cache.read([source.id], "thumbnails")[0].tobytes() if source.cache else b""

    def n_pieces(self, token: str) -> int:
        """The last takes up to half a piece more, so that none is a mere flash."""
        return max(1, round(self.duration(token) / PIECE_SECONDS))

    def _duration(self, token: str) -> float:
        source = self.sources[token]
        if source.seconds:
            return source.seconds
        if source.span and math.isfinite(source.span[1]):
            return source.span[1] - source.span[0]
        with self._decoding:
            return measure(source.path)[0] - (source.span[0] if source.span else 0)

    def _piece(self, token: str, number: int, extension: str) -> bytes:
        source, last = self.sources[token], self.n_pieces(token) - 1
        span = source.span
        if last:
            offset = span[0] if span else 0
            end = self.duration(token) if number == last else (number + 1) * PIECE_SECONDS
            span = (offset + number * PIECE_SECONDS, offset + end)
        with self._decoding:
            return list(read_video(source.path, lambda video: _encode(video, extension), span))[-1]


def _encode(video: Video, extension: str) -> Iterator[bytes]:
    scale = min(1, LONG_SIDE / max(video.size))
    width, height = (max(2, 2 * round(side * scale / 2)) for side in video.size)
    times = video.times
    wanted = np.unique(np.floor(times * MAX_RATE + 1e-6), return_index=True)[1]
    buffer, (codec, options) = io.BytesIO(), FORMATS[extension]
    with av.open(buffer, "w", format=extension) as container:
        stream = container.add_stream(codec, rate=MAX_RATE, options=options)
        assert isinstance(stream, av.VideoStream)
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = width, height, "yuv420p"
        stream.time_base = encoder.time_base = CLOCK
        encoder.colorspace = 6  # BT.601, which the conversion from RGB uses
        latest, pixels = -1, np.zeros((height, width, 3), np.uint8)

        def show(seconds: float) -> None:
            nonlocal latest
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            latest = max(latest + 1, round(seconds / CLOCK))
            frame.pts, frame.time_base = latest, CLOCK
            container.mux(stream.encode(frame))

        for picture in video.read(wanted):
            fit = min(width / picture.size[0], height / picture.size[1])  # the shape may change mid-stream
            across, down = (max(1, round(side * fit)) for side in picture.size)
            if abs(across - width) + abs(down - height) <= 4:
                across, down = width, height
            left, top, pixels = (width - across) // 2, (height - down) // 2, np.zeros_like(pixels)
            pixels[top : top + down, left : left + across] = picture.scaled((across, down), one_step=True)
            show(times[picture.index])
        if video.duration - 2 / MAX_RATE > latest * CLOCK:  # a slow video's last frame must last
            show(video.duration - 1 / MAX_RATE)
        container.mux(stream.encode())
    yield buffer.getvalue()
