"""When a player shows each frame, read from the packets without decoding them."""

from dataclasses import dataclass, replace

import av
import numpy as np
from av.container import InputContainer

from features.decoding.geometry import check_size
from features.errors import UnreadableError
from features.recipe import MAX_FRAMES

# Other containers, AVI above all, guess their packets' presentation times.
INDEXED_FORMATS = ("mov", "matroska")


@dataclass(frozen=True)
class Timeline:
    stream: int
    codec: str
    pixel_format: str
    width: int
    height: int
    pixel_aspect: float
    turn: tuple[int, int, int, int]  # signs of the display matrix's a, b, c, d
    tick: float  # seconds
    packet_pts: np.ndarray  # in decoding order, hidden lead-in included
    is_key: np.ndarray
    shown: np.ndarray  # pts of the frames that a player shows, in order
    last_duration: float  # ticks
    indexed: bool  # each packet's pts can be trusted to name one frame

    @property
    def times(self) -> np.ndarray:
        return (self.shown - self.shown[0]) * self.tick

    @property
    def has_open_groups(self) -> bool:
        """Whether any frame is shown before the key frame that it is decoded after."""
        latest_key = np.maximum.accumulate(np.arange(len(self.is_key)) * self.is_key)
        return bool((self.packet_pts < self.packet_pts[latest_key]).any())

    def sample(self, frames: int, fps: float | None) -> np.ndarray:
        """Indices of the frames showing at the centres of equal stretches of the clip."""
        starts = self.shown - self.shown[0]
        span = starts[-1] + self.last_duration
        count = max(1, round(span * self.tick * fps)) if fps else frames
        if count > MAX_FRAMES:
            raise UnreadableError(f"{count:,} frames is past the limit of {MAX_FRAMES:,}; lower --fps")
        centres = (2 * np.arange(count) + 1) * span / (2 * count)
        return np.searchsorted(starts, centres, side="right") - 1

    def recounted(self, decoded_pts: list[int | None]) -> "Timeline":
        """The timeline of a file whose packets turned out not to be one frame each."""
        return replace(self, shown=_shown(decoded_pts, self.last_duration), indexed=False)

    def upright(self, pixels: np.ndarray) -> np.ndarray:
        a, b, c, d = self.turn
        return pixels.swapaxes(0, 1)[::b, ::c] if b and c else pixels[:: d or 1, :: a or 1]


def probe(path: str) -> Timeline:
    with av.open(path) as container:
        stream = _main_stream(container)
        codec = stream.codec_context
        check_size(codec.width or 1, codec.height or 1)
        codec.thread_count = 1
        pts: list[int | None] = []
        is_key, visible = [], []
        first, last, last_duration = None, -np.inf, 0
        for packet in container.demux(stream):
            if first is None:
                first = next(iter(packet.decode()), None)
            if not packet.size:
                continue
            if packet.is_corrupt and container.format.name != "mpegts":  # there it marks a mere splice
                raise UnreadableError(f"truncated or damaged after {len(pts)} frames")
            pts.append(packet.pts)
            is_key.append(packet.is_keyframe)
            if not packet.is_discard:
                visible.append(packet.pts)
                if packet.pts is not None and packet.pts >= last:
                    last, last_duration = packet.pts, packet.duration or 0
        if first is None or not visible:
            raise UnreadableError("no frame can be decoded")
        tick = float(stream.time_base or 1)
        duration = last_duration or 1 / (float(stream.guessed_rate or 25) * tick)
        has_index = container.format.name.startswith(INDEXED_FORMATS)
        timeline = Timeline(
            stream=stream.index,
            codec=codec.name,
            pixel_format=first.format.name,
            width=first.width,
            height=first.height,
            pixel_aspect=float(stream.sample_aspect_ratio or 1),
            turn=_turn(first),
            tick=tick,
            packet_pts=np.array([value or 0 for value in pts]),
            is_key=np.array(is_key),
            shown=_shown(visible, duration),
            last_duration=duration,
            indexed=has_index and None not in pts and len(set(pts)) == len(pts),
        )
        declared = (container.duration or 0) / av.time_base
    check_size(timeline.width * timeline.pixel_aspect, timeline.height)
    if has_index and _falls_short((timeline.shown[-1] + duration) * tick, declared):
        _check_other_streams(path, declared)
    return timeline


def _main_stream(container: InputContainer) -> av.VideoStream:
    cover = av.stream.Disposition.attached_pic
    streams = [stream for stream in container.streams.video if not stream.disposition & cover]
    if not streams:
        raise UnreadableError("no video stream")
    best = container.streams.best("video")
    stream = next((stream for stream in streams if stream is best), streams[0])
    if stream.codec_context is None:
        raise UnreadableError("no decoder for its video codec")
    return stream


def _shown(pts: list[int | None], duration: float) -> np.ndarray:
    """A frame with no time of its own follows the latest one so far."""
    filled: list[float] = []
    latest = -duration
    for value in pts:
        filled.append(latest + duration if value is None else value)
        latest = max(latest, filled[-1])
    return np.sort(filled)


def _turn(frame: av.VideoFrame) -> tuple[int, int, int, int]:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 1, 0, 0, 1
    values = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]].astype(float)
    a, b, c, d = np.sign(values * (np.abs(values) > np.abs(values).max() / 2)).astype(int).tolist()
    return a, b, c, d


def _falls_short(seconds: float, declared: float) -> bool:
    return seconds < 0.9 * declared - 0.5


def _check_other_streams(path: str, declared: float) -> None:
    """Sound or subtitles may outlast the picture; if nothing does, the file was cut off."""
    with av.open(path) as container:
        end = max(
            float((packet.pts + (packet.duration or 0)) * (packet.time_base or 0))
            for packet in container.demux()
            if packet.pts is not None
        )
    if _falls_short(end, declared):
        raise UnreadableError(f"truncated: it ends after {end:.1f} of {declared:.1f} seconds")
