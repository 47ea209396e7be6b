"""A folder of numbered pictures, as most few-shot code stores a video."""

import re
from collections import Counter
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageOps

from features.decoding.geometry import check_size
from features.errors import UnreadableError

FOLDER_RATE = 25  # frames a second, FFmpeg's default: a folder states none
NUMBER = re.compile(r"\d+")


def numbered_frames(folder: str) -> list[Path]:
    """The pictures in numeric order, so that 10.jpg follows 9.jpg. Others, such as a cover, are left out."""
    suffixes = Image.registered_extensions()
    files = [
        file
        for file in Path(folder).iterdir()
        if file.suffix.lower() in suffixes and not file.name.startswith(".") and NUMBER.search(file.stem)
    ]
    series = Counter(NUMBER.sub("#", file.stem).lower() for file in files)
    if set(series) == {"img_#", "flow_x_#", "flow_y_#"}:  # mmaction2 keeps optical flow beside the frames
        files = [file for file in files if file.name.lower().startswith("img_")]
    elif len(series) != 1:
        found = (
            f"several series of pictures ({', '.join(sorted(series))})" if series else "no numbered picture"
        )
        raise UnreadableError(f"the folder holds {found}")
    return sorted(files, key=lambda file: (list(map(int, NUMBER.findall(file.stem))), file.name))


def read_frame(path: Path) -> av.VideoFrame | None:
    """None if the picture is damaged."""
    try:
        return av.VideoFrame.from_ndarray(np.asarray(open_picture(str(path))))
    except UnreadableError:
        return None


def open_picture(path: str) -> Image.Image:
    """Upright by its EXIF, in RGB, with transparency over white."""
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
    return image.convert("RGB")
