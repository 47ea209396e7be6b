"""What `--model` names: the default, a method that needs no training, or one trained earlier."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from features.errors import UserError
from features.recipe import Recipe
from features.storage import read_record
from models.settings import Training
from pipeline.caching.remembered import manifests
from pipeline.evaluation.specs import Catalogue, Layer, ModelSpec, model_name
from pipeline.labelling.settings import DEFAULT_MODEL, Choosing
from pipeline.runtime.settings import absolute
from pipeline.runtime.workspace import Workspace

if TYPE_CHECKING:
    from pipeline.evaluation.clips import Clips

RECORD = "training.json"
ABLATED = ("slots", "descriptors")  # the tables train CMN again under other values of these


@dataclass(frozen=True)
class ModelChoice:
    """With none of `spec`, `folder` and `saved`, it is the default method, which needs no torch."""

    spec: ModelSpec | None = None
    folder: Path | None = None
    saved: Any = None  # the method of a saved classifier
    file: str = ""  # of the user's own method
    observes: bool = False  # whether it takes its statistics from the examples, for want of training videos

    @property
    def is_default(self) -> bool:
        return not (self.spec or self.folder or self.saved)

    def extraction_settings(self, space: Workspace) -> dict[str, Any]:
        """A trained model brings the settings of the features it was trained on."""
        recipe = self._recipe()
        if recipe.media != "video":
            raise UserError(
                f"{self.folder} was trained on {recipe.describe()}, which cannot be made from videos. "
                "Choose another --model."
            )
        backbone = recipe.backbone
        alike = (known.origin for known in manifests(space) if known.recipe.backbone == backbone)
        return {
            "backbone": backbone.name,
            "weights": next(alike, {}).get("weights") if backbone.weights else None,
            "image_size": next(filter(None, (s.backbone.image_size for s in recipe.streams())), None),
            "framing": recipe.framing,
            "decoder": recipe.decoder,
            **({"fps": recipe.fps} if recipe.fps else {"frames": recipe.frames or None}),
        }

    def check(self, recipe: Recipe) -> None:
        if self.folder and self._recipe().backbone != recipe.backbone:
            raise UserError(
                f"{self.folder} was trained on other features ({self._recipe().describe()}). "
                "Use the same --backbone, --weights and --image-size."
            )

    def load(self, examples: Clips, device: str) -> Any:
        import torch

        from pipeline.evaluation.checkpoints import build, load_model, model_record

        if self.spec:
            method = build(self.spec.method.target, examples.dim, self.spec.settings, 0, device)
            method.record = model_record(self.spec, method)
        else:
            method = load_model(self.folder, device, self.file) if self.folder else self.saved.to(device)
        if self.observes:
            method.streams = examples.streams
            with torch.no_grad():
                method.observe(examples.batches(device))
        return method

    def _recipe(self) -> Recipe:
        assert self.folder
        return Recipe.from_record(read_record(self.folder / RECORD)["recipe"])


def choose_model(space: Workspace, choosing: Choosing, sections: Layer, overrides: Layer) -> ModelChoice:
    model = choosing.model
    if (absolute(model) / RECORD).exists():
        return ModelChoice(folder=absolute(model), file=str(choosing.method_file or ""))
    spec = Catalogue((model,), (sections, overrides)).spec(model_name(model))
    if spec.name == DEFAULT_MODEL:
        return ModelChoice()
    if spec.method.kind != "episodic" or spec.method.features != "pretrained":
        raise UserError(
            f"{spec.name} cannot label videos here. Use best, or a model of table main or modern."
        )
    if not (isinstance(spec.settings, Training) and spec.settings.steps):
        return ModelChoice(spec, file=spec.method.file, observes=True)
    asked = [key for name, values in overrides.items() if model_name(name) == spec.name for key in values]
    if folder := _latest(space, spec, {key: getattr(spec.settings, key) for key in asked}):
        return ModelChoice(folder=folder, file=spec.method.file)
    which = " with these settings" if asked else " from this version of its file" if spec.method.file else ""
    raise UserError(
        f"EvaluateAll in {space.root} has trained no {spec.name}{which}. "
        "Run it, or pass a folder under trained/ as --model."
    )


def _latest(space: Workspace, spec: ModelSpec, asked: Mapping[str, Any]) -> Path | None:
    from pipeline.evaluation.checkpoints import MODEL_FILE, is_current, load_tensors

    def is_of_her_file(folder: Path) -> bool:
        return not spec.method.file or is_current(load_tensors(folder / MODEL_FILE)[1], spec.method.file)

    trained = {}
    for folder in space.stored("trained"):
        if folder.name.rpartition("-")[0] == spec.name and (folder / MODEL_FILE).exists():
            with suppress(FileNotFoundError):
                record = read_record(folder / RECORD)
                if record["settings"].items() >= asked.items() and is_of_her_file(folder):
                    trained[folder] = record
    # The first release noted only what its last run used.
    for use in (f"model-{spec.name}", "tables-videos"):
        with suppress(FileNotFoundError):
            used = [space.root / path for path in read_record(space.root / "uses" / f"{use}.json")["paths"]]
            if found := {folder: trained[folder] for folder in used if folder in trained}:
                return _without_ablations(found, spec)
    return _without_ablations(trained, spec) if trained else None


def _without_ablations(records: Mapping[Path, dict[str, Any]], spec: ModelSpec) -> Path:
    """The newest model, or the one that it is an ablation of: each ablation changes one setting."""

    def rest(folder: Path) -> object:
        record = records[folder]
        varied = (*ABLATED, *record["chosen"])
        return record["recipe"], {
            key: value for key, value in record["settings"].items() if key not in varied
        }

    def ablated(folder: Path) -> tuple[tuple[str, object], ...]:
        return tuple((key, records[folder]["settings"].get(key)) for key in ABLATED)

    newest = sorted(records, key=lambda folder: -(folder / RECORD).stat().st_mtime_ns)
    family = [folder for folder in newest if rest(folder) == rest(newest[0])]
    votes = Counter(pair for pairs in set(map(ablated, family)) for pair in pairs)
    usual = {(key, getattr(spec.settings, key, None)) for key in ABLATED}
    return max(family, key=lambda f: (sum(votes[pair] for pair in ablated(f)), len(usual & {*ablated(f)})))
