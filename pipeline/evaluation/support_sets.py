"""Score a method on one support set with many queries."""

from typing import TYPE_CHECKING, Any

import numpy as np

from features.errors import UserError
from pipeline.evaluation.clips import Clips
from pipeline.evaluation.sampling import Drawn
from pipeline.evaluation.stored_memory import StoredMemory

if TYPE_CHECKING:
    from torch import Tensor

    from models.episodic import EpisodicMethod
    from models.fitted import FittedMethod, Support


def fitting_inputs(
    clips: Clips, drawn: Drawn, memory: StoredMemory | None, device: str
) -> tuple[Support, Tensor]:
    import torch

    from models.fitted import Support

    support, queries = (clips.subset(videos[0]).pooled(device) for videos in (drawn.support, drawn.query))
    return Support(support, torch.from_numpy(drawn.support_labels).to(device), memory), queries


def check_slots(name: str, settings: Any, way: int) -> None:
    if getattr(settings, "slots", way) < way:
        raise UserError(f"{name} has {settings.slots} slots for {way} classes. Raise its slots.")


def fitted_accuracies(method: FittedMethod, queries: Tensor, drawn: Drawn, way: int) -> list[float]:
    """One for each run of a method whose prediction is random."""
    from pipeline.evaluation.evaluator import checked

    scores = method.predict(queries)
    runs = tuple(getattr(scores, "shape", ()))[:-2][:1]
    predictions = checked(method, "predict", scores, (*runs, len(queries), way)).argmax(-1)
    return (100 * (predictions.cpu().numpy().reshape(-1, len(queries)) == drawn.answers).mean(1)).tolist()


def episodic_accuracy(method: EpisodicMethod, clips: Clips, drawn: Drawn, device: str) -> float:
    """Only the draw's own videos are embedded."""
    from pipeline.evaluation.evaluator import embed_clips, is_correct

    used = clips.subset(np.concatenate([drawn.support[0], drawn.query[0]]))
    support, query = np.split(np.arange(len(used))[None], [drawn.support.size], 1)
    local = drawn._replace(support=support, query=query, classes=np.arange(len(used.class_names))[None])
    return 100 * is_correct(method, embed_clips(method, used, device), local, device).mean()
