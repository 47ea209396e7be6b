"""A decoded frame to the pixels that a player shows: deinterlaced, in ordinary colours, upright."""

from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import NamedTuple

import av
import numpy as np
from av.filter import Graph
from av.video.reformatter import ColorTrc, VideoReformatter

from features.decoding.geometry import check_size
from features.errors import UnreadableError

Size = tuple[int, int]  # width, height
Turn = tuple[int, int, int, int]  # signs of the display matrix's a, b, c, d
UNTURNED: Turn = (1, 0, 0, 1)

# Matrix coefficients, numbered as in ITU-T H.273. swscale refuses the rest.
PLAIN_MATRICES = (0, 1, 2, 4, 5, 6, 7, 9)
YCGCO = 8
NEAREST_MATRIX = {3: 2, 10: 9, 12: 9, 13: 9}

# From a signal in ld(0) to light, where 1 is HDR's reference white of 203 cd/m² (ITU-R BT.2100, BT.2408).
HDR_TO_LIGHT = {
    int(ColorTrc.SMPTE2084): "st(0,ld(0)^(1/78.84375));"
    "st(0,10000/203*(max(ld(0)-0.8359375,0)/(18.8515625-18.6875*ld(0)))^(1/0.1593017578125))",
    int(ColorTrc.ARIB_STD_B67): "st(0,1000/203*"
    "if(lte(ld(0),0.5),ld(0)^2/3,(exp((ld(0)-0.55991073)/0.17883277)+0.28466892)/12)^1.2)",
}
HIGHLIGHTS = "if(lt(ld(0),0.75),ld(0),1-0.0625/(ld(0)-0.5))"  # all above 0.75 is bent to stay below 1
BT2020_TO_BT709 = (
    "rr=1.6605:rg=-0.5876:rb=-0.0728:gr=-0.1246:gg=1.1329:gb=-0.0083:br=-0.0182:bg=-0.1006:bb=1.1187"
)
BT2020_PRIMARIES = 9


class Decoded(NamedTuple):
    frame: av.VideoFrame
    pixel_aspect: float = 1.0
    neighbours: tuple[av.VideoFrame, av.VideoFrame] | None = None  # deinterlacing needs them


class Picture:
    """One frame of a video. Nothing is converted until it is asked for, and then only once."""

    def __init__(self, index: int, decoded: Decoded, turn: Turn = UNTURNED) -> None:
        self.index, self._decoded, self._turn = index, decoded, turn
        self.size = turned((decoded.frame.width * decoded.pixel_aspect, decoded.frame.height), turn)
        check_size(*self.size)

    def scaled(
        self, size: Size, interpolation: str = "bilinear", *, one_step: bool = False, grey: bool = False
    ) -> np.ndarray:
        """Upright RGB, or grey. `one_step` is faster, but its colours round a level away from ffmpeg's."""
        source = self._shown if one_step or grey else self._rgb
        layout, stored = "gray" if grey else "rgb24", turned(size, self._turn)
        resized = _reformatter(source.format.name, layout, stored, interpolation).reformat(
            source, stored[0], stored[1], layout, interpolation=interpolation.upper(), threads=1
        )
        pixels = resized.to_ndarray()
        a, b, c, d = self._turn
        return pixels.swapaxes(0, 1)[::b, ::c] if b and c else pixels[:: d or 1, :: a or 1]

    def scaled_like_decord(self, size: Size) -> np.ndarray:
        """The very pixels that decord gives, for a video that suits it. Its FFmpeg centres the chroma."""
        scale = "scale", "{}:{}:flags=bilinear:in_chroma_loc=center".format(*size)
        return _filtered(self._shown, scale, ("format", "rgb24")).to_ndarray()

    @cached_property
    def _rgb(self) -> av.VideoFrame:
        return _reformatter().reformat(self._shown, format="rgb24", threads=1)

    @cached_property
    def _shown(self) -> av.VideoFrame:
        frame = self._decoded.frame
        if frame.interlaced_frame:
            frame = _deinterlaced(frame, *(self._decoded.neighbours or (frame, frame)))
        if frame.colorspace == YCGCO:
            frame = _filtered(frame, ("colorspace", "iall=bt709:ispace=ycgco:all=bt709:fast=1:range=pc"))
        elif frame.colorspace in NEAREST_MATRIX:
            frame.colorspace = NEAREST_MATRIX[frame.colorspace]
        elif frame.colorspace not in PLAIN_MATRICES:
            raise UnreadableError(f"FFmpeg cannot convert its colours (matrix {frame.colorspace}) to RGB")
        return _tone_mapped(frame) if frame.color_trc in HDR_TO_LIGHT else frame


def needs_filters(frame: av.VideoFrame) -> bool:
    return frame.interlaced_frame or frame.color_trc in HDR_TO_LIGHT or frame.colorspace not in PLAIN_MATRICES


def turned(size: tuple, turn: Turn) -> tuple:
    return size[::-1] if turn[1] and turn[2] else size


def turn_of(frame: av.VideoFrame) -> Turn:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return UNTURNED
    values = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]].astype(float)
    a, b, c, d = np.sign(values * (np.abs(values) > np.abs(values).max() / 2)).astype(int).tolist()
    return a, b, c, d


@lru_cache(16)
def _reformatter(*_purpose: object) -> VideoReformatter:
    """One for each purpose, since each keeps the tables of its last conversion."""
    return VideoReformatter()


def _deinterlaced(frame: av.VideoFrame, before: av.VideoFrame, after: av.VideoFrame) -> av.VideoFrame:
    graph = _graph(_source(frame), [("bwdif", "mode=send_frame")])
    for neighbour in (before, frame, after):
        graph.vpush(neighbour if _source(neighbour) == _source(frame) else frame)
    graph.vpull()
    return graph.vpull()


def _tone_mapped(frame: av.VideoFrame) -> av.VideoFrame:
    # PyAV's wheels lack zscale, and `scale` takes seconds to start and either dims or clips the picture.
    def curve(expression: str) -> tuple[str, str]:
        return "lutrgb", ":".join(f"{channel}='{expression}'" for channel in "rgb")

    return _filtered(
        frame,
        ("format", "gbrp16le"),
        curve(f"st(0,val/maxval);{HDR_TO_LIGHT[frame.color_trc]};maxval*{HIGHLIGHTS}"),
        ("colorchannelmixer", BT2020_TO_BT709 if frame.color_primaries == BT2020_PRIMARIES else "rr=1"),
        curve("maxval*(val/maxval)^(1/2.4)"),
        ("format", "rgb24"),
    )


def _filtered(frame: av.VideoFrame, *filters: tuple[str, str]) -> av.VideoFrame:
    graph = _stateless_graph(_source(frame), filters)
    graph.vpush(frame)
    return graph.vpull()


def _source(frame: av.VideoFrame) -> str:
    return (
        f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/25"
        f":colorspace={frame.colorspace}:range={frame.color_range}"
    )


def _graph(source: str, filters: Iterable[tuple[str, str]]) -> Graph:
    graph = Graph()
    graph.threads = 1
    nodes = [graph.add(*step) for step in (("buffer", source), *filters, ("buffersink", None))]
    graph.link_nodes(*nodes).configure()
    return graph


_stateless_graph = lru_cache(4)(_graph)
