"""One episodic method's outcomes under some protocols, as plain records."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from models.episodic import EpisodicMethod
from pipeline.evaluation import statistics
from pipeline.evaluation.clips import Clips
from pipeline.evaluation.evaluator import embed_clips, is_correct
from pipeline.evaluation.protocols import Protocol, episodes_key
from pipeline.evaluation.sampling import Drawn, Sampler, TangledGroupsError


def score_protocols(
    method: EpisodicMethod, clips: Clips, protocols: Sequence[Protocol], count: int, device: str
) -> list[dict[str, Any]]:
    """The clips are embedded once for all."""
    bank, cells = embed_clips(method, clips, device, count * len(protocols)), {}
    for protocol in sorted(protocols, key=lambda p: -p.shot):  # a table built for the largest serves the rest
        sampler = clips.sampler if protocol.is_grouped else Sampler(clips.labels)
        cell: dict[str, Any] = {"way": protocol.ways(sampler)}
        cells[protocol] = cell
        if reason := protocol.shortfall(sampler):
            cell["blank"] = reason
            continue
        try:
            drawn = protocol.episodes(sampler, count)
        except TangledGroupsError as error:
            cell["blank"] = str(error)
        else:
            cell |= _summary(is_correct(method, bank, drawn, device), drawn, clips, sampler)
    return [cells[protocol] for protocol in protocols]


def _summary(correct: np.ndarray, drawn: Drawn, clips: Clips, sampler: Sampler) -> dict[str, Any]:
    record = {"episodes": episodes_key(clips.ids, sampler, drawn), "shares": statistics.pack(correct.mean(1))}
    if correct.shape[1] > 1:
        return record | {"queries": correct.size}
    right, asked = correct[:, 0], sampler.classes[drawn.query[:, 0]]
    members = np.concatenate([drawn.support, drawn.query], 1)
    return record | {
        "video_ci95": statistics.video_interval(right, members, sampler.classes, sampler.groups),
        "by_class": {clips.class_names[c]: 100 * right[asked == c].mean() for c in np.unique(asked)},
    }
