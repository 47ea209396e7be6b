"""A backbone's folder, in a work folder or in the user's cache: what was exported, and from which weights."""

import os
import shutil
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from features.backbones.openvino_runtime import compiled_name
from features.errors import UserError
from features.fingerprints import fingerprint, stamp
from features.recipe import FLOW_STACK, Backbone, Preprocessing, slug
from features.shards import read_about
from features.storage import atomic, digest, locked, read_record, write_file, write_record

EXPORT_VERSION = 1  # raise it when an export of the same weights changes


def user_cache() -> Path:
    """Holds what does not depend on the data. Deleting it costs only the time to export again."""
    root = os.environ.get("FEWSHOT_VIDEO_CACHE") or user_cache_path("fewshot-video")
    return Path(root) / f"exports-{EXPORT_VERSION}"


@cache
def _checksum(path: Path, _stamp: str) -> str:
    return fingerprint(path)


@dataclass(frozen=True)
class Export:
    """A network's file with a record of its checksum, or a record alone of why there can be no such file."""

    path: Path

    @property
    def record(self) -> Path:
        return self.path.with_suffix(".json")

    def is_settled(self) -> bool:
        """Whether it is intact, or known to be impossible."""
        record = self._read()
        return "obstacle" in record or (
            self.path.exists() and record.get("checksum") == _checksum(self.path, stamp(self.path))
        )

    def obstacle(self) -> str:
        return self._read().get("obstacle", "")

    def write(self, content: bytes | memoryview) -> None:
        write_file(self.path, content)
        self.seal()

    def seal(self) -> None:
        write_record(self.record, checksum=fingerprint(self.path))

    def rule_out(self, obstacle: str) -> None:
        write_record(self.record, obstacle=obstacle)

    def _read(self) -> dict[str, str]:
        with suppress(FileNotFoundError, UserError):
            return read_record(self.record)
        return {}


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

    def export(self, name: str) -> Export:
        """By its precision, or "text" for the text tower."""
        return Export(self.description.with_name(compiled_name() if name == "bf16" else f"{name}.onnx"))

    def exported(self, *precisions: str) -> list[Path]:
        """Those exports and their records, for whichever processor."""
        return sorted(path for name in precisions for path in self.description.parent.glob(f"{name}[.-]*"))

    def describe(self) -> dict[str, Any]:
        """The weights' source and checksum, and the preprocessing; empty if nothing is known of them yet."""
        return self.saved_description() or self._description_in_shards()

    def saved_description(self) -> dict[str, Any]:
        with suppress(FileNotFoundError, UserError, KeyError, TypeError):
            record = read_record(self.description)
            Preprocessing(**record["preprocessing"])
            return {name: record[name] for name in ("weights", "checksum", "preprocessing")}
        return {}

    def preprocessing(self) -> Preprocessing:
        return Preprocessing(**self.describe()["preprocessing"])

    def input_shape(self, multiples: int) -> tuple[int, ...]:
        """A batch of one frame, or of one run that is so many times the shortest, where that can be."""
        wants = self.preprocessing()
        frame = (wants.crop, wants.crop, 2 * FLOW_STACK if self.backbone.flow else 3)
        return (1, min(wants.run, multiples * wants.multiple), *frame) if wants.run else (1, *frame)

    def source(self) -> BackboneFiles:
        """Where to export: in the user's cache if the weights are the hub's, and that can be written."""
        if not self.backbone.weights:
            with suppress(OSError):
                user_cache().mkdir(parents=True, exist_ok=True)
                if os.access(user_cache(), os.W_OK):
                    return BackboneFiles(self.backbone, user_cache())
        return self

    def lock(self) -> AbstractContextManager[None]:
        return locked(self.workdir / ".locks" / f"export-{digest(self.backbone)}")

    def copy_from(self, other: BackboneFiles) -> None:
        """Take the other's exports, by hard links where both are on one disk."""
        for source in filter(
            Path.exists, (other.classifier, *other.exported("fp32", "bf16"), other.description)
        ):
            with atomic(self.description.with_name(source.name)) as partial:
                try:
                    os.link(source, partial)
                except OSError:
                    shutil.copyfile(source, partial)

    def _description_in_shards(self) -> dict[str, Any]:
        """Each shard carries a copy, so a lost description costs nothing."""
        for about in read_about(self.workdir.glob(f"features/{slug(self.backbone.name)}-*/*.h5")):
            if Backbone.from_record(about["recipe"]["backbone"]) == self.backbone:
                return about["backbone"]
        return {}
