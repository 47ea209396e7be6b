"""The job that gets one stream's backbone ready."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from features.backbones.files import BackboneFiles
from features.catalogue import RESNET50
from features.decoding.messages import Request
from features.decoding.pool import DecodePool
from features.errors import UserError
from features.recipe import Preprocessing, Recipe, resnet50_preprocessing
from features.shards import Extracted, Failure
from features.storage import digest
from pipeline.caching.fingerprinting import Fingerprinted
from pipeline.runtime import devices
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
        self.has_network = recipe.has_network

    def needs(self) -> list[Job]:
        return [self._after] if self._after else []

    def done(self) -> bool:
        is_calibrated = self._recipe.precision != "int8" or self.backbone.export("int8").record.exists()
        return not self.has_network or (bool(self.backbone.saved_description()) and is_calibrated)

    def work(self) -> None:
        if self.network() is None:
            from features.backbones.export import open_backbone

            open_backbone(self.backbone)

    def preprocessing(self) -> Preprocessing:
        return self.backbone.preprocessing() if self.has_network else Preprocessing()

    def uses_export(self) -> bool:
        on_cpu = self.space.device() == "cpu"
        if on_cpu and self._recipe.precision == "fp16":
            raise UserError("--precision fp16 needs a CUDA GPU. On a CPU use fp32, or int8 for speed.")
        return on_cpu or self._recipe.precision == "int8"

    def network(self) -> Path | None:
        """The network for the workers to run, checked and if need be made again. None if torch runs it."""
        if not (self.has_network and self.uses_export()):
            return None
        precision = self._recipe.precision
        with self.backbone.lock():
            if precision == "int8":
                if not _is_exported(self.backbone, precision):
                    self._calibrate()
                return self.backbone.export(precision).path
            # fp32 is as near as can be to what bf16 stands for, so it may add to such a cache.
            is_rounded = precision == "bf16" and devices.has_bf16()
            return (self._export("bf16") if is_rounded else None) or self._export("fp32")

    def _export(self, precision: str) -> Path | None:
        ours, source = self.backbone, self.backbone.source()
        export = ours.export(precision)
        if not _is_exported(ours, precision):
            if export.record.exists() and not export.is_settled():
                log.warning("%s is damaged or gone, and will be made again.", export.path)
            if source != ours and not _is_exported(ours, "fp32"):
                with source.lock():
                    self._export_into(source, precision)
                    known = ours.describe()
                    if not known or known["checksum"] == source.describe()["checksum"]:
                        ours.copy_from(source)
            self._export_into(ours, precision)
            if export.obstacle():
                instead = "torch" if ours.export("fp32").obstacle() else "fp32"
                log.info("%s runs in %s, because %s.", ours.backbone.name, instead, export.obstacle())
        return None if export.obstacle() else export.path

    def _export_into(self, files: BackboneFiles, precision: str) -> None:
        if _is_exported(files, precision):
            return
        log.info("Preparing %s for the CPU. That is done once.", files.backbone.name)
        if not _is_exported(files, "fp32"):
            from features.backbones.export import export_backbone

            if files != self.backbone:
                files.description.unlink(missing_ok=True)  # no features depend on it
            self.space.start_torch()
            export_backbone(files)
        if precision == "bf16":
            from features.backbones.rounding import export_bf16

            export_bf16(files)

    def _calibrate(self) -> None:
        with closing(DecodePool(self.space.cores, self.space.machine.timeout)) as pool:
            if self._recipe.backbone.name == RESNET50:
                wants = resnet50_preprocessing(self._recipe.backbone)
            else:
                self._export("fp32")  # any other must be loaded to tell
                wants = self.preprocessing()
            clips = self._calibration_clips(pool, wants)
            self._export("fp32")  # uses one core, so the frames are decoded meanwhile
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


def _is_exported(files: BackboneFiles, precision: str) -> bool:
    return bool(files.saved_description()) and files.export(precision).is_settled()
