"""What is a video: any file in which FFmpeg finds moving pictures, and any folder of numbered frames."""

import itertools
import os
import re
from collections import Counter, defaultdict

# These are videos by their names, so that a damaged one is reported as damaged.
VIDEO_TYPES = frozenset(
    {
        *(".3gp", ".asf", ".avi", ".divx", ".dv", ".flv", ".gif", ".m2ts", ".m4v", ".mkv", ".mov"),
        *(".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv"),
        *(".h264", ".h265", ".hevc", ".mjpeg", ".mjpg", ".y4m"),
    }
)
IMAGE_TYPES = frozenset([".avif", ".bmp", ".gif", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp"])
FRAME_TYPES = IMAGE_TYPES - VIDEO_TYPES
# These come by the thousand beside videos. FFmpeg sees one only if it starts like a video container.
SIDECAR_TYPES = FRAME_TYPES | {
    *(".thm", ".mpo", ".dng", ".wav", ".mp3", ".flac", ".npy", ".npz", ".pkl", ".pt", ".pth", ".h5"),
    *(".mat", ".flo", ".pdf", ".xlsx", ".docx", ".zip", ".tar", ".gz", ".tgz", ".rar", ".7z"),
}
CONTAINER = re.compile(  # MP4 and QuickTime, AVI, Matroska, MPEG program and transport streams, and others
    rb"....(ftyp|moov|mdat)|RIFF....AVI|\x1aE\xdf\xa3|\0\0\0?\x01|(G.{187}){4}|FLV\x01|0&\xb2u|YUV4MPEG",
    re.DOTALL,
)
NOT_TEXT = re.compile(rb"[\0-\x08\x0e-\x1a]")
TEXT_ART = ("ansi", "bintext", "idf", "xbin")  # FFmpeg renders some files as a terminal would
NUMBERED = re.compile(r"(.*?)(\d+)(\D*)")
THUMBNAILS = re.compile(r"_*(thumbs?|thumbnails?|thmbnl|posters?|previews?|screenshots?)", re.IGNORECASE)


def extension_of(path: str) -> str:
    """In lower case. Several times quicker than os.path.splitext, which matters at a million calls."""
    dot = path.rfind(".")
    return path[dot:].lower() if dot > path.rfind("/") + 1 else ""


def is_video(path: str) -> bool:
    extension = extension_of(path)
    if extension in VIDEO_TYPES:
        return True
    try:
        if not os.path.isfile(path):  # a pipe would never answer
            return False
        with open(path, "rb", buffering=0) as file:
            head = file.read(1024)
    except OSError:
        return False
    # Text never reaches FFmpeg, which would follow a playlist to other files.
    is_possible = CONTAINER.match(head) or (extension not in SIDECAR_TYPES and NOT_TEXT.search(head))
    return bool(is_possible) and _has_moving_pictures(path)


def frames_among(folder: str, names: list[str]) -> list[str]:
    """The frames, if these files of a folder are one video's: evenly numbered images of one size."""
    images = [name for name in names if extension_of(name) in FRAME_TYPES]
    series: dict[tuple[str, str], list[tuple[int, str]]] = defaultdict(list)
    for name in images:
        stem, extension = os.path.splitext(name)
        if match := NUMBERED.fullmatch(stem):
            series[match[1], match[3] + extension].append((int(match[2]), name))
    if not series:
        return []
    longest = sorted(series[max(series, key=lambda key: len(series[key]))])
    # Several series may lie together, as mmaction2's img, flow_x and flow_y do.
    frames = [name for run in series.values() if len(run) >= max(2, len(longest) - 1) for _, name in run]
    if 2 * len(frames) <= len(images) or THUMBNAILS.fullmatch(os.path.basename(folder)):
        return []
    steps = [after - before for (before, _), (after, _) in itertools.pairwise(longest)]
    usual = Counter(steps).most_common(1)[0][0]
    if sum(abs(step - usual) <= 1 for step in steps) < 0.8 * len(steps):
        return []
    sizes = {_size(os.path.join(folder, longest[place][1])) for place in (0, len(longest) // 2, -1)}
    return frames if len(sizes - {None}) <= 1 else []


def duration(path: str) -> float | None:
    """The length in seconds that a file states, if any."""
    import av

    try:
        with av.open(path) as container:
            return container.duration / av.time_base if container.duration else None
    except av.FFmpegError, OSError, ValueError:
        return None


def _has_moving_pictures(path: str) -> bool:
    import av

    try:
        with av.open(path, options={"protocol_whitelist": "file"}) as container:
            for stream in container.streams.video:
                codec = stream.codec_context
                is_cover = stream.disposition & av.stream.Disposition.attached_pic
                if codec and codec.width and codec.name not in TEXT_ART and not is_cover:
                    packets = (packet for packet in container.demux(stream) if packet.size)
                    return len(list(itertools.islice(packets, 2))) == 2  # a still image is one
    except av.FFmpegError, OSError, ValueError:
        pass
    return False


def _size(path: str) -> tuple[int, int] | None:
    from PIL import Image

    try:
        with Image.open(path) as image:
            return image.size
    except OSError, ValueError, Image.DecompressionBombError:
        return None
