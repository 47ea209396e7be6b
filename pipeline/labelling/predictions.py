"""What is said of each video."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

from pipeline.labelling.shared_sheet import PREDICTION

if TYPE_CHECKING:
    import pandas

NONE_OF_THESE = "none of these classes"
BLANK, FROZEN = "blank video", "frozen video"


@dataclass(frozen=True)
class Prediction:
    video: str
    label: str  # "" for a video of no class, or one that cannot be read
    confidence: float | None = None
    runner_up: str = ""
    runner_up_confidence: float | None = None
    nearest_example: str = ""  # the most similar example of that label
    problem: str = ""
    label_source: str = PREDICTION  # or ANSWER, if the label is the user's own

    @property
    def sureness(self) -> float:
        """Of the label, or of there being none."""
        if self.label or self.problem != NONE_OF_THESE:
            return 1 if self.confidence is None else self.confidence
        # With one class, every row's confidence is its likeness to that class.
        is_likeness = self.confidence == self.runner_up_confidence
        return 1 - (self.confidence or 0) if is_likeness else self.confidence or 1


class Predictions(list[Prediction]):
    def to_frame(self) -> pandas.DataFrame:
        import pandas

        frame = pandas.DataFrame(map(vars, self), columns=[field.name for field in fields(Prediction)])
        return frame.astype({"confidence": float, "runner_up_confidence": float})
