"""Small trees of files, read as the commands read them."""

import os

import numpy as np
from PIL import Image

from pipeline.data.settings import Source
from pipeline.data.splits import read_videos
from pipeline.runtime.settings import Machine


def touch(root, *names, content=None):
    """Each file holds its own name, so that no two are copies."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name if content is None else content, newline="")
    return root


def pictures(folder, *names, size=(8, 6)):
    folder.mkdir(parents=True, exist_ok=True)
    for number, name in enumerate(names):
        Image.fromarray(np.full((size[1], size[0], 3), 20 * number, np.uint8)).save(folder / name)
    return folder


def lists_of(folder, train, val="v/1", test="t/1", name="{}.list"):
    for part, text in {"train": train, "val": val, "test": test}.items():
        touch(folder, name.format(part), content=text)
    return folder


def collected(root, **source):
    return read_videos(Source(videos=root, **source), Machine(root / "work")).items


def annotated(root, text, name="labels.csv"):
    return collected(root, annotations=touch(root.parent, name, content=text) / name)


def labels_by_file(root, items):
    return {os.path.relpath(item.path, root): item.label for item in items if item.path}
