"""The default method, `best`, on clips in memory. It loads no torch."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from models.head.classifier import Head
from models.head.streams import pool
from pipeline.labelling.class_names import NONE
from pipeline.labelling.examples import Clip
from pipeline.labelling.verdicts import Estimate, Verdicts

BATCH = 512


def judge(
    classes: Sequence[str],
    names: Mapping[str, np.ndarray],
    examples: Sequence[Clip],
    labels: np.ndarray,
    groups: list[str],
    pile: Sequence[Clip],
    closed: bool,
) -> Verdicts:
    none = classes.index(NONE) if NONE in classes else None
    head = Head(vectors(examples), labels, len(classes), groups, dict(names) or None, none)

    @cache
    def estimate() -> Estimate | None:
        if not (found := head.estimate()):
            return None
        doubtful = [(example, other) for example, other, _ in found.doubtful]
        return Estimate(found.accuracy, found.low, found.high, found.held_out, doubtful)

    if not pile:
        table = np.zeros((0, len(classes)), int)
        return Verdicts(table, table[:, 0], table[:, 0], table, lambda: table[:, 0], estimate, head.copies)
    said = head.label(vectors(pile), closed=closed)
    return Verdicts(
        said.probabilities, said.known, said.is_none, said.nearest, said.asking_order, estimate, head.copies
    )


def vectors(clips: Sequence[Clip]) -> dict[str, np.ndarray]:
    """(clips, width) for each stream. A clip keeps its own, for Review's next round."""
    alike: dict[tuple[str, int], list[Clip]] = defaultdict(list)
    for clip in clips:
        for stream in clip.rows.keys() - clip.pooled.keys():
            alike[stream, len(clip.rows[stream])].append(clip)
    for (stream, _), waiting in alike.items():
        for start in range(0, len(waiting), BATCH):
            batch = waiting[start : start + BATCH]
            pooled = pool(stream, np.stack([clip.rows[stream] for clip in batch], dtype=np.float32))
            for clip, vector in zip(batch, pooled, strict=True):
                clip.pooled[stream] = vector
    return {
        stream: np.stack([clip.pooled[stream] for clip in clips])
        for stream in (clips[0].rows if clips else ())
    }
