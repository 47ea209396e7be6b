"""Stage 1 in this process, on clips of smooth moving pictures."""

import av
import numpy as np
import torch
from PIL import Image

from features import FeatureCache
from pipeline.caching.dataset import Stage1
from pipeline.caching.selection import select_videos
from pipeline.runtime.settings import Machine
from pipeline.runtime.workspace import Workspace


def plan(work, videos, device="cpu", **given):
    given = {"backbone": "resnet50", "precision": "fp32", "framing": "crop"} | given  # whatever is remembered
    return select_videos(Workspace(Machine(work, device, cores=1)), {"videos": videos, **given})


def extract(work, videos, device="cpu", **given):
    dataset = plan(work, videos, device, **given)
    Stage1(dataset.space, [dataset]).run_with_needs()
    return FeatureCache.open(work)


def drifting(seed, frames=8, size=(96, 64)):
    """Blurred colours that slide to the left."""
    coarse = np.random.default_rng(seed).integers(256, size=(3, 6, 3), dtype=np.uint8)
    wide = np.asarray(Image.fromarray(coarse).resize((2 * size[0], size[1]), Image.Resampling.BICUBIC))
    return np.stack([wide[:, left : left + size[0]] for left in np.arange(frames) * size[0] // frames])


def save_frames(stem, frames, rate=25):
    """A video that loses nothing to compression."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    with av.open(stem.with_suffix(".mov"), "w") as container:
        stream = container.add_stream("qtrle", rate, width=frames.shape[2], height=frames.shape[1])
        stream.codec_context.pix_fmt = "rgb24"
        for frame in [*map(av.VideoFrame.from_ndarray, frames), None]:
            container.mux(stream.encode(frame))
    return str(stem.with_suffix(".mov"))


def cosines(a, b):
    return torch.cosine_similarity(torch.as_tensor(a), torch.as_tensor(b), dim=-1)
