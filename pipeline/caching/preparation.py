"""The job that gets a backbone ready."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from features.backbones.files import BackboneFiles
from features.decoding.messages import Request
from features.decoding.pool import DecodePool
from features.errors import UserError
from features.recipe import RESNET50, Preprocessing, Recipe, resnet50_preprocessing
from features.shards import Extracted
from features.storage import digest, locked
from pipeline.caching.files import Files
from pipeline.runtime.jobs import Job
from pipeline.runtime.workspace import Workspace

CALIBRATION_FRAMES = 64


class PrepareBackbone(Job):
    """Fetch and check the weights before any shard is begun; export and calibrate them for the CPU."""

    def __init__(
        self, space: Workspace, files: Files, recipe: Recipe, weights: Path | None, after: Job | None = None
    ) -> None:
        self.space, self._files, self._recipe, self._after = space, files, recipe, after
        self.backbone = BackboneFiles(recipe.backbone, space.root, weights)
        self.key = digest(recipe.backbone, recipe.precision)

    def needs(self) -> list[Job]:
        return [self._after] if self._after else []

    def done(self) -> bool:
        is_calibrated = self._recipe.precision != "int8" or self.backbone.onnx("int8").exists()
        return self._recipe.media == "imported" or (self.backbone.description.exists() and is_calibrated)

    def uses_onnx(self) -> bool:
        on_cpu = self.space.device() == "cpu"
        if on_cpu and self._recipe.precision == "fp16":
            raise UserError("--precision fp16 needs a CUDA GPU. On a CPU use fp32, or int8 for speed.")
        return on_cpu or self._recipe.precision == "int8"

    def export(self) -> None:
        with locked(self.space.lock(f"export-{digest(self._recipe.backbone)}")):
            if not (self.backbone.onnx("fp32").exists() and self.backbone.description.exists()):
                from features.backbones.export import export_onnx

                self.space.start_torch()
                export_onnx(self.backbone)

    def work(self) -> None:
        if not self.uses_onnx():
            from features.backbones.export import open_backbone

            open_backbone(self.backbone)
        elif self._recipe.precision == "int8":
            self._calibrate()
        else:
            self.export()

    def _calibrate(self) -> None:
        everything = [item for _, item in sorted(self._files.by_fingerprint.items())]
        items = ([item for item in everything if item.part == "train"] or everything)[:CALIBRATION_FRAMES]
        recipe = replace(self._recipe, frames=CALIBRATION_FRAMES // len(items), fps=None, decoder="pyav")
        preprocessing = self._preprocessing()
        with closing(DecodePool(self.space.cores, self.space.machine.timeout)) as pool:
            clips = pool.map(Request(item.path, recipe, preprocessing) for item in items)
            self.export()  # uses one core, so the frames are decoded meanwhile
            frames = [frame for clip in clips if isinstance(clip, Extracted) for frame in clip.values]
        if not frames:
            raise UserError(f"No file could be read to calibrate int8; the first is {items[0].path}.")
        from features.backbones.quantize import quantize

        quantize(self.backbone, frames)

    def _preprocessing(self) -> Preprocessing:
        if self._recipe.backbone.name == RESNET50:
            return resnet50_preprocessing(self._recipe.backbone)
        self.export()  # a timm model must be loaded to tell
        return self.backbone.preprocessing()
