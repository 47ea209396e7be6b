"""From a run's flags to its splits: one for each backbone, all with the same videos."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from features.errors import UserError
from pipeline.caching.images import select_images
from pipeline.caching.remembered import current_manifest
from pipeline.caching.selection import select_test_videos, select_videos
from pipeline.experiments.image_split import ImageSplit
from pipeline.experiments.settings import Sampling
from pipeline.experiments.split import Split, require_split
from pipeline.runtime.workspace import Workspace

Given = Mapping[str, Any]


def video_splits(space: Workspace, given: Given, sampling: Sampling, text_model: str = "") -> list[Split]:
    return _side_by_side(
        [_video_split(space, one, sampling, text_model) for one in _by_backbone(given, sampling)]
    )


def image_splits(space: Workspace, given: Given, sampling: Sampling, text_model: str) -> list[Split]:
    sets = [select_images(space, one) for one in _by_backbone(given, sampling)]
    # Beside videos, the rule is for them.
    groups = None if "videos" in given or sampling.test_videos else sampling.groups
    return _side_by_side([ImageSplit(images, groups=groups, text_model=text_model) for images in sets])


def _by_backbone(given: Given, sampling: Sampling) -> list[Given]:
    backbones = list(dict.fromkeys(sampling.backbones or ()))
    if len(backbones) > 1 and "weights" in given:
        raise UserError("--weights is one backbone's, and --backbones names several. Leave one of them out.")
    return [{**given, "backbone": name} for name in backbones] or [given]


def _side_by_side(splits: list[Split]) -> list[Split]:
    return [split.beside(splits) for split in splits] if len(splits) > 1 else splits


def _video_split(space: Workspace, given: Given, sampling: Sampling, text_model: str) -> Split:
    dataset = test = None
    if not sampling.test_videos or "videos" in given or sampling.demo or current_manifest(space):
        dataset = select_videos(space, given, sampling.demo, remember_features=False)
    if sampling.test_videos or sampling.test_split:
        folder = sampling.test_videos or Path(dataset.manifest.origin["videos"])  # type: ignore[union-attr]
        test = select_test_videos(space, given, folder, sampling.test_split, like=dataset)
    elif dataset:
        require_split(dataset.manifest)
    trained_on = dataset or test
    assert trained_on
    return Split(trained_on, test, groups=sampling.groups, text_model=text_model)
