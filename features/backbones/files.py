"""A backbone's folder in the work folder: what was exported, and from which weights."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from features.recipe import Backbone, Preprocessing
from features.storage import read_record


@dataclass(frozen=True)
class BackboneFiles:
    backbone: Backbone
    workdir: Path
    weights: Path | None = None  # None for the hub's

    @property
    def description(self) -> Path:
        return self.backbone.folder(self.workdir) / "backbone.json"

    @property
    def classifier(self) -> Path:
        return self.description.with_name("classifier.safetensors")

    def onnx(self, precision: str) -> Path:
        return self.description.with_name(f"{precision}.onnx")

    def describe(self) -> dict[str, Any]:
        return read_record(self.description)

    def preprocessing(self) -> Preprocessing:
        return Preprocessing(**self.describe()["preprocessing"])
