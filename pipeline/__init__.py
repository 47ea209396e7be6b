"""Data sets, training, evaluation, tables and labelling."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pipeline.labelling.classifier import VideoClassifier

__all__ = ["VideoClassifier"]


def __getattr__(name: str) -> object:
    # Imported on demand, because it loads torch.
    if name == "VideoClassifier":
        from pipeline.labelling.classifier import VideoClassifier

        return VideoClassifier
    raise AttributeError(name)
