"""One file to the crops that a backbone sees."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from features.decoding.geometry import check_size, crop, scaled_size
from features.decoding.readers import (
    FrameMissingError,
    MiscountError,
    Reader,
    Scaler,
    read_in_order,
    read_with_decord,
    readers_for,
)
from features.decoding.timeline import Timeline, probe
from features.errors import UnreadableError
from features.recipe import FLOW_STACK, Preprocessing, Recipe


class Crop(NamedTuple):
    number: int  # back at 0 when a reader gave up and the next starts over
    total: int
    time: float
    pixels: np.ndarray
    decoder: str


def read_crops(path: str, recipe: Recipe, preprocessing: Preprocessing, seed: int = 0) -> Iterator[Crop]:
    down, across = np.random.default_rng([seed, recipe.view]).random(2) if recipe.view else (0.5, 0.5)
    whole = _image(path, preprocessing) if recipe.media == "image" else _video(path, recipe, preprocessing)
    for frame in whole:
        yield frame._replace(pixels=crop(frame.pixels, preprocessing.crop, (down, across)))


def _video(path: str, recipe: Recipe, preprocessing: Preprocessing) -> Iterator[Crop]:
    timeline = probe(path)
    size = scaled_size(timeline.width * timeline.pixel_aspect, timeline.height, preprocessing)
    scale = Scaler(size, preprocessing.interpolation)
    for reader in readers_for(timeline, recipe.decoder):
        try:
            yield from _sampled(path, timeline, recipe, reader, scale)
            return
        except FrameMissingError:
            continue
        except MiscountError as miscount:
            yield from _sampled(path, timeline.recounted(miscount.decoded_pts), recipe, read_in_order, scale)


def _sampled(path: str, timeline: Timeline, recipe: Recipe, reader: Reader, scale: Scaler) -> Iterator[Crop]:
    centres = timeline.sample(recipe.frames, recipe.fps)
    times = timeline.times[centres]
    reach = FLOW_STACK // 2 if recipe.backbone.flow else 0
    windows = (centres[:, None] + np.arange(-reach, reach + 1)).clip(0, len(timeline.shown) - 1).tolist()
    wanted = np.unique(windows).tolist()
    decoder = "decord" if reader is read_with_decord else "pyav"
    recent: dict[int, np.ndarray] = {}
    number = 0
    for position, pixels in enumerate(reader(path, timeline, wanted, scale)):
        recent[wanted[position]] = timeline.upright(pixels)
        while number < len(windows) and windows[number][-1] == wanted[position]:
            frames = [recent[index] for index in windows[number]]
            yield Crop(number, len(windows), times[number], _network_input(frames), decoder)
            number += 1
        recent = {index: frame for index, frame in recent.items() if index > wanted[position] - 2 * reach}


def _network_input(frames: list[np.ndarray]) -> np.ndarray:
    if len(frames) == 1:
        return frames[0]
    from features.decoding.flow import stack_flow

    return stack_flow(frames)


def _image(path: str, preprocessing: Preprocessing) -> Iterator[Crop]:
    try:
        with Image.open(path) as opened:
            check_size(*opened.size)
            image = ImageOps.exif_transpose(opened)
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        if getattr(error, "errno", None):  # the disk's fault, not the file's
            raise
        raise UnreadableError(f"not a readable image: {str(error).replace(path, 'the file')}") from error
    if image.mode.startswith("I;16"):  # convert() would clip these to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    method = Image.Resampling[preprocessing.interpolation.upper()]
    resized = image.convert("RGB").resize(scaled_size(*image.size, preprocessing), method)
    yield Crop(0, 1, 0.0, np.asarray(resized), "pillow")
