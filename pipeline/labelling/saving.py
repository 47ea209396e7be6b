"""A classifier as one safetensors file: its examples' features, its settings, and any model's weights."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from features.errors import UserError
from features.recipe import Recipe
from pipeline.evaluation import checkpoints
from pipeline.labelling.examples import Clip, as_clips
from pipeline.labelling.model import Classifier, extraction_on
from pipeline.labelling.model_choice import ModelChoice
from pipeline.runtime.workspace import Workspace

DETAILS = ("fingerprint", "group", "seconds", "stillness")


def save(classifier: Classifier, path: Path) -> None:
    examples, tensors = classifier.examples, {}
    record: dict[str, Any] = {
        "extraction": classifier.extraction,
        "recipe": classifier.recipe,
        "ids": [clip.id for clip in examples],
        "labels": [clip.label for clip in examples],
        "details": [[getattr(clip, name) for name in DETAILS] for clip in examples],
        "classes": {
            "names": classifier.names or None,
            "closed": classifier.closed,
            "groups": classifier.group_rule,
        },
        "descriptions": classifier.descriptions,
    }
    for stream, suffix in _suffixes(classifier.recipe).items() if examples else ():
        tensors[f"frames{suffix}"] = torch.from_numpy(
            np.concatenate([clip.rows[stream] for clip in examples])
        )
        tensors[f"lengths{suffix}"] = torch.tensor([len(clip.rows[stream]) for clip in examples])
    if not classifier.model.is_default:
        method = classifier.model.load(as_clips(examples), "cpu")
        tensors |= checkpoints.with_prefix("model", method.state_dict())
        record |= {"model": method.record, "observes": classifier.model.observes}
    checkpoints.save_tensors(path, tensors, **record)


def load(space: Workspace, path: Path, given: Mapping[str, Any], file: str) -> Classifier:
    """`file` holds the user's own method, if the classifier has one."""
    if not path.is_file():
        raise UserError(f"{path} is not a file. Give the path that `save` was given.")
    tensors, record = checkpoints.load_tensors(path)
    if "extraction" not in record:
        raise UserError(f"{path} is not a saved VideoClassifier. Pass a trained model's folder as `model`.")
    saved = {name: value for name, value in record["extraction"].items() if value is not None}
    saved.pop("frames" if "fps" in saved else "fps", None)
    # The first release gave every video a class.
    classes = {name: value for name, value in record.get("classes", {"closed": True}).items() if value}
    classifier = Classifier(space, classes | dict(given), features=extraction_on(saved, given))
    if classifier.recipe.backbone != Recipe.from_record(record["recipe"]).backbone:
        raise UserError(f"{path} holds features of another backbone. Load it without changing that.")
    classifier.descriptions = record.get("descriptions", {}) | classifier.descriptions
    if "model" in record:
        weights = checkpoints.under_prefix("model", tensors)
        method = checkpoints.rebuild(weights, record["model"], "cpu", file)
        classifier.model = ModelChoice(saved=method, file=file, observes=record.get("observes", False))
    rows = {
        stream: tensors[f"frames{suffix}"].split(tensors[f"lengths{suffix}"].tolist())
        for stream, suffix in (_suffixes(classifier.recipe).items() if record["ids"] else ())
    }
    details = record.get("details", [()] * len(record["ids"]))
    classifier.examples = [
        Clip(
            video, label, {stream: clips[number].numpy() for stream, clips in rows.items()}, *details[number]
        )
        for number, (video, label) in enumerate(zip(record["ids"], record["labels"], strict=True))
    ]
    return classifier


def _suffixes(recipe: Recipe) -> dict[str, str]:
    return {stream.backbone.name: f"/{n}" if n else "" for n, stream in enumerate(recipe.streams())}
