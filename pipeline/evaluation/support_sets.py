"""Support sets with many queries each, for methods that train on every one."""

from typing import TYPE_CHECKING, Any

import numpy as np

from features.errors import UserError
from pipeline.evaluation.sampling import Drawn, shared_episodes

if TYPE_CHECKING:
    from models.fitted import Support
    from pipeline.evaluation.clips import Clips
    from pipeline.experiments.external_pool import ExternalPool

MAX_WAY, MAX_QUERIES = 100, 200  # as in the paper


def support_set(part: "Clips", name: str, way: int, shot: int, number: int, seed: int) -> Drawn:
    """The supports of one of the shared episodes, with the rest of its classes as queries."""
    drawn = shared_episodes(part.sizes, name, way, shot, number + 1, seed)
    support = drawn.support[number]
    rest = [np.setdiff1d(np.flatnonzero(part.classes == c), support) for c in part.classes[support[:way]]]
    rest = [videos[:MAX_QUERIES] for videos in rest]
    answers = np.repeat(np.arange(way), [len(videos) for videos in rest])
    return Drawn(support[None], drawn.support_labels, np.concatenate(rest)[None], answers[None])


def all_ways(part: "Clips", shot: int) -> int:
    return max(2, min(MAX_WAY, int((part.sizes > shot).sum())))


def fitting_inputs(
    part: "Clips", drawn: Drawn, pool: "ExternalPool | None", device: str
) -> "tuple[Support, Any]":
    import torch

    from models.fitted import Support

    support, queries = (part.subset(videos[0]).pooled(device) for videos in (drawn.support, drawn.query))
    return Support(support, torch.from_numpy(drawn.support_labels).to(device), pool), queries


def check_slots(name: str, settings: Any, way: int) -> None:
    if getattr(settings, "slots", way) < way:
        raise UserError(f"{name} has {settings.slots} slots for {way} classes. Raise its slots.")
