"""One file to what each of its streams sees, from one decoding."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from PIL import Image

from features import thumbnails
from features.catalogue import MOTION, uses_transformers
from features.decoding.frame_folders import open_picture
from features.decoding.geometry import crop, scaled_size
from features.decoding.messages import Request
from features.decoding.pictures import Picture
from features.decoding.video import Scaling, Video, read_video
from features.recipe import FLOW_STACK, Preprocessing, nearest_multiple


class Crop(NamedTuple):
    stream: int
    number: int  # back at 0 when a reader gave up and the next starts over
    total: int
    time: float
    pixels: np.ndarray  # for `motion`, which has no network, its finished row
    thumbnail: np.ndarray | None
    decoder: str
    note: str = ""  # final in the last crop only


def read_crops(requests: Sequence[Request]) -> Iterator[Crop]:
    """The requests differ in their recipes, and share a path and a span."""
    first = requests[0]
    if first.recipe.media == "image":
        return _image(requests)
    decoder = "decord" if any(request.recipe.decoder == "decord" for request in requests) else "pyav"
    return read_video(first.path, partial(_video, requests), first.span, decoder)


class Frames:
    """A stream's rows, each made from a window of frames. Here the window is the sampled frame alone."""

    def __init__(self, request: Request, video: Video, is_alone: bool) -> None:
        self.request, self.video, self._times = request, video, video.times
        self.wants = request.preprocessing.framed(request.recipe)
        # decord reads at one size only, so PyAV stands in for it when there are several streams.
        asks_decord = (request.recipe.decoder, self.wants.interpolation) == ("decord", "bilinear")
        self._is_like_decord = asks_decord and video.suits_decord and not is_alone
        self.centres = self._sample()
        self.windows: list[list[int]] = self._windows().tolist()
        self.indices = {index for window in self.windows for index in window}
        self.held: dict[int, np.ndarray] = {}
        self.number = 0  # of the next row

    def only_scaling(self) -> Scaling | None:
        return (
            None if self.wants.run else (scaled_size(*self.video.size, self.wants), self.wants.interpolation)
        )

    def take(self, picture: Picture, stream: int) -> Iterator[Crop]:
        """The rows that this picture completes."""
        self.held[picture.index] = self._scale(picture)
        total = len(self.windows)
        while self.number < total and (window := self.windows[self.number])[-1] == picture.index:
            row = self._row(window)
            tile = self._thumbnail(row, picture) if self.number % thumbnails.stride(total) == 0 else None
            time = self._times[self.centres[self.number]]
            yield Crop(stream, self.number, total, time, row, tile, self.video.decoder)
            self.number += 1
        oldest = self.windows[self.number][0] if self.number < total else np.inf
        self.held = {index: frame for index, frame in self.held.items() if index >= oldest}

    def _sample(self) -> np.ndarray:
        centres = self.video.sample(self.request.recipe.frames, self.request.recipe.fps)
        count = nearest_multiple(len(centres), self.wants.multiple)
        return centres if count == len(centres) else self.video.sample(count, None)

    def _windows(self) -> np.ndarray:
        return self.centres[:, None]

    def _scale(self, picture: Picture) -> np.ndarray:
        width, height = picture.size
        size = scaled_size(width, height, self.wants)
        if self._is_like_decord:
            return picture.scaled_like_decord(size)
        if self.wants.run:  # FFmpeg's filters differ from these libraries' by up to 0.001 in cosine
            return _resized(Image.fromarray(picture.scaled((round(width), round(height)))), self.wants)
        return picture.scaled(size, self.wants.interpolation)

    def _row(self, window: list[int]) -> np.ndarray:
        return _cropped(self.held[window[0]], self.request)

    def _thumbnail(self, row: np.ndarray, picture: Picture) -> np.ndarray | None:
        return thumbnails.shrink(row)


class FlowStacks(Frames):
    def _windows(self) -> np.ndarray:
        reach = FLOW_STACK // 2
        return (self.centres[:, None] + np.arange(-reach, reach + 1)).clip(0, len(self.video) - 1)

    def _scale(self, picture: Picture) -> np.ndarray:
        return picture.scaled(scaled_size(*self.video.size, self.wants), self.wants.interpolation)

    def _row(self, window: list[int]) -> np.ndarray:
        from features.decoding.flow import stack_flow

        return _cropped(stack_flow([self.held[index] for index in window]), self.request)

    def _thumbnail(self, row: np.ndarray, picture: Picture) -> None:
        return None


class MotionSteps(Frames):
    """Pairs of frames a fixed time apart, so that the frame rate does not matter."""

    def __init__(self, request: Request, video: Video, is_alone: bool) -> None:
        from features import motion  # OpenCV is slow to import

        self._motion = motion
        super().__init__(request, video, is_alone)

    def only_scaling(self) -> None:
        return None

    def _sample(self) -> np.ndarray:
        return self.video.sample(self._motion.STEPS, self.request.recipe.fps)

    def _windows(self) -> np.ndarray:
        return self._motion.pairs(self._times, self.centres)

    def _scale(self, picture: Picture) -> np.ndarray:
        return picture.scaled(self._motion.frame_size(*self.video.size), one_step=True, grey=True)

    def _row(self, window: list[int]) -> np.ndarray:
        first, second = window
        seconds = float(self._times[second] - self._times[first])
        return self._motion.describe(self.held[first], self.held[second], seconds)

    def _thumbnail(self, row: np.ndarray, picture: Picture) -> np.ndarray:
        return picture.scaled((thumbnails.SIDE, thumbnails.SIDE), one_step=True)


def _video(requests: Sequence[Request], video: Video) -> Iterator[Crop]:
    streams = [_kind(request)(request, video, len(requests) == 1) for request in requests]
    indices = sorted(set().union(*(stream.indices for stream in streams)))
    latest = None
    for picture in video.read(indices, only=streams[0].only_scaling() if len(streams) == 1 else None):
        for number, stream in enumerate(streams):
            if picture.index in stream.indices:
                for made in stream.take(picture, number):
                    if latest:
                        yield latest
                    latest = made
    assert latest
    yield latest._replace(decoder=video.decoder, note=video.note)  # known only once the reading has ended


def _kind(request: Request) -> type[Frames]:
    backbone = request.recipe.backbone
    return MotionSteps if backbone.name == MOTION else FlowStacks if backbone.flow else Frames


def _resized(image: Image.Image, wants: Preprocessing) -> np.ndarray:
    method = Image.Resampling[wants.interpolation.upper()]
    return np.asarray(image.resize(scaled_size(*image.size, wants), method))


def _cropped(frame: np.ndarray, request: Request) -> np.ndarray:
    view = request.recipe.view
    down, across = np.random.default_rng([request.seed, view]).random(2) if view else (0.5, 0.5)
    rounding = math.floor if uses_transformers(request.recipe.backbone.name) else round  # as its library does
    return crop(frame, request.preprocessing.crop, (down, across), rounding)


def _image(requests: Sequence[Request]) -> Iterator[Crop]:
    image = open_picture(requests[0].path)
    for stream, request in enumerate(requests):
        wants = request.preprocessing.framed(request.recipe)
        pixels = _cropped(_resized(image, wants), request)
        tile = thumbnails.shrink(pixels)
        for number in range(wants.multiple):  # to a video model, a picture is a clip that stands still
            yield Crop(stream, number, wants.multiple, 0.0, pixels, tile, "pillow")
