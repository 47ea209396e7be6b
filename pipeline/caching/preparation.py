"""The job that gets one stream's backbone ready."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from features.backbones.files import BackboneFiles
from features.catalogue import MOTION, RESNET50
from features.decoding.messages import Request
from features.decoding.pool import DecodePool
from features.errors import UserError
from features.recipe import Preprocessing, Recipe, resnet50_preprocessing
from features.shards import Extracted, Failure
from features.storage import digest
from pipeline.caching.fingerprinting import Fingerprinted
from pipeline.runtime.jobs import Job
from pipeline.runtime.messages import log
from pipeline.runtime.workspace import Workspace

CALIBRATION_FRAMES = 64


class PrepareBackbone(Job):
    """Fetch and check the weights before any shard is begun; export and calibrate them for the CPU."""

    def __init__(
        self,
        space: Workspace,
        files: Fingerprinted,
        recipe: Recipe,
        weights: Path | None,
        after: Job | None = None,
    ) -> None:
        self.space, self._files, self._recipe, self._after = space, files, recipe, after
        self.backbone = BackboneFiles(recipe.backbone, space.root, weights)
        self.key = digest(recipe.backbone, recipe.precision)
        self.has_network = recipe.media != "imported" and recipe.backbone.name != MOTION

    def needs(self) -> list[Job]:
        return [self._after] if self._after else []

    def done(self) -> bool:
        is_calibrated = self._recipe.precision != "int8" or self.backbone.export("int8").record.exists()
        return not self.has_network or (bool(self.backbone.saved_description()) and is_calibrated)

    def work(self) -> None:
        if self.onnx() is None:
            from features.backbones.export import open_backbone

            open_backbone(self.backbone)

    def preprocessing(self) -> Preprocessing:
        return self.backbone.preprocessing() if self.has_network else Preprocessing()

    def uses_onnx(self) -> bool:
        on_cpu = self.space.device() == "cpu"
        if on_cpu and self._recipe.precision == "fp16":
            raise UserError("--precision fp16 needs a CUDA GPU. On a CPU use fp32, or int8 for speed.")
        return on_cpu or self._recipe.precision == "int8"

    def onnx(self) -> Path | None:
        """The network for the workers to run, checked and if need be made again. None if torch runs it."""
        if not (self.has_network and self.uses_onnx()):
            return None
        export = self.backbone.export(self._recipe.precision)
        with self.backbone.lock():
            if not (export.is_settled() and self.backbone.saved_description()):
                self._calibrate() if self._recipe.precision == "int8" else self._export()
        return None if export.obstacle() else export.path

    def _export(self) -> None:
        ours, source = self.backbone, self.backbone.source()
        export = ours.export("fp32")
        if _is_exported(ours):
            return
        if export.record.exists() and not export.is_settled():
            log.warning("%s is damaged or gone, and will be made again.", export.path)
        if source != ours:
            with source.lock():
                if not _is_exported(source):
                    source.description.unlink(missing_ok=True)  # no features depend on it
                    self._export_into(source)
                known = ours.describe()
                if not known or known["checksum"] == source.describe()["checksum"]:
                    ours.copy_from(source)
        if not _is_exported(ours):
            self._export_into(ours)
        if export.obstacle():
            log.info("%s runs in torch, because %s.", ours.backbone.name, export.obstacle())

    def _export_into(self, files: BackboneFiles) -> None:
        log.info("Preparing %s for the CPU. That is done once.", files.backbone.name)
        from features.backbones.export import export_backbone

        self.space.start_torch()
        export_backbone(files)

    def _calibrate(self) -> None:
        with closing(DecodePool(self.space.cores, self.space.machine.timeout)) as pool:
            if self._recipe.backbone.name == RESNET50:
                wants = resnet50_preprocessing(self._recipe.backbone)
            else:
                self._export()  # any other must be loaded to tell
                wants = self.preprocessing()
            clips = self._calibration_clips(pool, wants)
            self._export()  # uses one core, so the frames are decoded meanwhile
            pixels = [clip.values for clip in clips if isinstance(clip, Extracted)]
        if obstacle := self.backbone.export("fp32").obstacle():
            raise UserError(f"{self._recipe.backbone.name} has no int8, as {obstacle}. Use --precision fp32.")
        if not pixels:
            first = next(iter(self._files.by_fingerprint.values())).path
            raise UserError(f"No file could be read to calibrate int8; the first is {first}.")
        self._quantize(pixels if wants.run else [frame for clip in pixels for frame in clip])

    def _calibration_clips(self, pool: DecodePool, wants: Preprocessing) -> Iterator[Extracted | Failure]:
        everything = [item for _, item in sorted(self._files.by_fingerprint.items())]
        training = [item for item in everything if item.part == "train"] or everything
        items = training[: max(1, CALIBRATION_FRAMES // wants.multiple)]
        frames = wants.multiple if wants.run else CALIBRATION_FRAMES // len(items)
        recipe = replace(self._recipe, frames=frames, fps=None, decoder="pyav")
        return pool.map(Request(item.path, recipe, wants, span=item.span) for item in items)

    def _quantize(self, inputs: list[np.ndarray]) -> None:
        from features.backbones.quantize import is_faithful, quantize

        export = self.backbone.export("int8")
        if export.is_settled():
            return
        if export.path.exists():
            # The first release kept no checksum, and its calibration should go on matching its features.
            if not export.record.exists() and is_faithful(self.backbone, export.path, inputs):
                return export.seal()
            log.warning("%s is damaged, and will be calibrated again.", export.path)
        quantize(self.backbone, inputs)


def _is_exported(files: BackboneFiles) -> bool:
    return bool(files.saved_description()) and files.export("fp32").is_settled()
