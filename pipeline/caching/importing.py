"""Per-video .npy files, such as the video_features project writes, in place of videos."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from features.errors import UserError
from features.recipe import MAX_FRAMES
from features.shards import Extracted, Failure
from pipeline.data.collection import Collection, Item
from pipeline.data.finding import find_by_type, stem_of

SIDE_FILES = ("_fps", "_timestamps_ms")  # video_features writes these beside each array


def find_arrays(root: Path, suffix: str) -> Collection:
    found = find_by_type(root, frozenset({".npy"}))
    arrays = [item for item in found.items if not stem_of(item).endswith(SIDE_FILES)]
    end = f"{suffix or _shared_suffix(arrays)}.npy"
    chosen = [
        item._replace(id=item.id[: -len(end)] + ".npy")
        for item in arrays
        if f"{stem_of(item)}.npy".endswith(end)
    ]
    if not chosen:
        raise UserError(f"No file in {root} ends in {end}. Check --suffix.")
    return replace(found, items=chosen)


def read_array(path: str) -> Extracted | Failure:
    try:
        values = np.atleast_2d(np.load(path, mmap_mode="r", allow_pickle=False))
    except ValueError, EOFError:
        return Failure("not a plain .npy array (pickles are never loaded)", permanent=True)
    except OSError as error:
        return Failure(f"cannot be opened: {error.strerror}", permanent=False)
    if values.ndim != 2 or values.dtype.kind not in "fiu" or not values.size or len(values) > MAX_FRAMES:
        return Failure(f"expected up to {MAX_FRAMES:,} frames × dim numbers, found {values.shape}", True)
    return Extracted(np.array(values), np.full(len(values), np.nan), decoder="npy")


def check_widths(paths: list[str]) -> None:
    widths = {}
    for path in paths:
        if isinstance(array := read_array(path), Extracted):
            widths[array.values.shape[1]] = path
        if len(widths) > 1:
            found = " but ".join(f"{path} has {width}" for width, path in widths.items())
            raise UserError(f"Features must have one width, as (frames, dim): {found}. See --suffix.")


def _shared_suffix(arrays: list[Item]) -> str:
    """video_features names its files `video_model.npy`, with `video_fps.npy` beside them."""
    named = ((Path(item.path), *stem_of(item).rpartition("_")) for item in arrays)
    suffixes = {f"_{model}" for path, video, _, model in named if path.with_name(f"{video}_fps.npy").exists()}
    if len(suffixes) > 1:
        raise UserError(
            f"There are several kinds of feature. Pick one with --suffix: {', '.join(sorted(suffixes))}."
        )
    return suffixes.pop() if suffixes else ""
