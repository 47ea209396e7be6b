"""What `--model` names: a method that needs no training, or one trained earlier in this work folder."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from features.errors import UserError
from features.recipe import Recipe
from features.storage import read_record
from models.settings import Training
from pipeline.evaluation.specs import Catalogue, Layer, ModelSpec, model_name
from pipeline.runtime.settings import absolute
from pipeline.runtime.workspace import Workspace


@dataclass(frozen=True)
class ModelChoice:
    spec: ModelSpec | None = None
    folder: Path | None = None

    def extraction_settings(self) -> dict[str, Any]:
        """A trained model brings the settings of the features it was trained on."""
        if self.folder is None:
            return {}
        recipe = self._recipe()
        sampling = {"fps": recipe.fps} if recipe.fps else {"frames": recipe.frames}
        return {"backbone": recipe.backbone.name, "image_size": recipe.backbone.image_size, **sampling}

    def check(self, recipe: Recipe) -> None:
        if self.folder and self._recipe().backbone != recipe.backbone:
            raise UserError(
                f"{self.folder} was trained on other features ({self._recipe().describe()}). "
                "Use the same --backbone, --weights and --image-size."
            )

    def load(self, dim: int, device: str) -> Any:
        from pipeline.evaluation.checkpoints import build, load_model

        if self.folder:
            return load_model(self.folder, device)
        assert self.spec
        method = build(self.spec.entry.target, dim, self.spec.settings, 0, device)
        method.record = {"name": self.spec.name, "dim": dim, "settings": self.spec.settings}
        return method

    def _recipe(self) -> Recipe:
        assert self.folder
        return Recipe.from_record(read_record(self.folder / "training.json")["recipe"])


def choose_model(space: Workspace, model: str, layers: tuple[Layer, ...] = ()) -> ModelChoice:
    if (absolute(model) / "training.json").exists():
        return ModelChoice(folder=absolute(model))
    spec = Catalogue((model,), layers).spec(model_name(model))
    if spec.entry.kind != "episodic" or spec.entry.features != "pretrained":
        raise UserError(
            f"{spec.name} cannot label videos here. Use best, or a model of table main or modern."
        )
    if not (isinstance(spec.settings, Training) and spec.settings.steps):
        return ModelChoice(spec)
    latest = space.root / "uses" / "tables-videos.json"
    folders = [space.root / path for path in (read_record(latest)["paths"] if latest.exists() else [])]
    for folder in folders:
        if folder.name.rpartition("-")[0] == spec.name and (folder / "training.json").exists():
            record = read_record(folder / "training.json")
            if vars(replace(spec.settings, **record["chosen"])) == record["settings"]:
                return ModelChoice(folder=folder)
    raise UserError(
        f"The latest EvaluateAll in {space.root} trained no {spec.name} with these settings. "
        "Run it, or pass a folder under trained/ as --model."
    )
