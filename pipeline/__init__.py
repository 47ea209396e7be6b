"""Data sets, training, evaluation, tables and labelling."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pipeline.locating.classifier import VideoClassifier

__all__ = ["VideoClassifier"]


def _check_neighbours() -> None:
    """Python looks in the current folder first, where many projects have a `models` or `features`."""
    for name in ("features", "models"):
        spec = find_spec(name)
        if spec and not (spec.origin and Path(spec.origin).parent.parent == Path(__file__).parent.parent):
            theirs = next(iter(spec.submodule_search_locations or [str(spec.origin)]))
            raise ImportError(
                f"{theirs} hides fewshot-video's own `{name}` package: rename it, or start Python "
                "elsewhere or with -P. The fewshot-video command works from any folder."
            )


_check_neighbours()


def __getattr__(name: str) -> object:
    # Imported on demand, so that --help does not wait for it.
    if name == "VideoClassifier":
        from pipeline.locating.classifier import VideoClassifier

        return VideoClassifier
    raise AttributeError(name)
