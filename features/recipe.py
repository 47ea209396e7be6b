"""Everything that determines a file's features."""

import math
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path

from features.catalogue import MOTION, RESNET50, frame_multiple, uses_transformers
from features.storage import added, digest

FLOW_STACK = 10  # flow fields in one input, as in two-stream networks

MAX_FRAMES = 10_000
MAX_PIXELS = 16_384 * 8_640
MAX_ASPECT = 32


@dataclass(frozen=True)
class Backbone:
    name: str = RESNET50
    weights: str = ""  # identifies a weights file or a model's folder; "" for the hub's weights
    image_size: int | None = None
    flow: bool = False
    version: int = added(0)  # of the code, for a backbone that has no weights
    joins: tuple[Backbone, ...] = added(())  # A and B, if the name is A+B

    def folder(self, workdir: Path) -> Path:
        return workdir / "backbones" / f"{slug(self.name)}-{digest(self)}"

    @classmethod
    def from_record(cls, record: dict) -> Backbone:
        return replace(cls(**record), joins=tuple(map(cls.from_record, record.get("joins", ()))))


@dataclass(frozen=True)
class Recipe:
    backbone: Backbone = Backbone()
    media: str = "video"  # or "image", or "imported"
    precision: str = "fp32"  # or, as in bf16+fp32, one for each network of a join
    decoder: str = "decord"
    frames: int = 10
    fps: float | None = None  # replaces `frames` when set
    view: int = 0  # 0 is the centre crop; each other number is one random crop of each video
    framing: str = added("crop")  # or "whole"
    motion_fps: float | None = added(None)  # steps a second for the motion stream, if not `fps`

    @property
    def has_network(self) -> bool:
        return self.media != "imported" and self.backbone.name != MOTION

    def streams(self) -> list[Recipe]:
        """A recipe for each backbone. What does not affect one is reset, so that it is cached only once."""
        precisions = cycle(self.precision.split("+"))
        return [
            self._motion(backbone) if backbone.name == MOTION else self._network(backbone, next(precisions))
            for backbone in self.backbone.joins or [self.backbone]
        ]

    def folder(self, workdir: Path) -> Path:
        """Of a single stream; a join has no folder of its own."""
        (stream,) = self.streams()
        return workdir / "features" / f"{slug(stream.backbone.name)}-{digest(stream)}"

    @classmethod
    def from_record(cls, record: dict) -> Recipe:
        return replace(cls(**record), backbone=Backbone.from_record(record["backbone"]))

    def describe(self) -> str:
        if self.media == "imported":
            return "imported features"
        network = next((stream for stream in self.streams() if stream.has_network), None)
        rate = self.fps and f"{self.fps:g} frame{'' if self.fps == 1 else 's'} a second"
        if network is None:
            return f"{MOTION}, {rate}" if rate else MOTION
        sampling = rate or f"{network.frames} frame{'' if network.frames == 1 else 's'}"
        words = [self.backbone.name, "images" if self.media == "image" else sampling, self.precision]
        extras = {
            "own weights": network.backbone.weights,
            "optical flow": network.backbone.flow,
            f"{network.backbone.image_size} px": network.backbone.image_size,
            "whole picture": self.framing == "whole",
            f"random crop {self.view}": self.view,
        }
        return ", ".join(words + [word for word, applies in extras.items() if applies])

    def _motion(self, backbone: Backbone) -> Recipe:
        return Recipe(backbone, decoder="pyav", frames=0, fps=self.motion_fps or self.fps)

    def _network(self, backbone: Backbone, precision: str) -> Recipe:
        alone = replace(self, backbone=backbone, precision=precision, motion_fps=None)
        if uses_transformers(backbone.name) and self.media == "video":
            frames = self.frames and nearest_multiple(self.frames, frame_multiple(backbone.name))
            return replace(alone, decoder="pyav", frames=frames)
        return alone


@dataclass(frozen=True)
class Preprocessing:
    """How a backbone wants its pixels."""

    resize: int = 256
    crop: int = 224
    interpolation: str = "bilinear"
    squash: bool = False  # resize both sides, rather than the short one
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    run: int = added(0)  # the most frames in one input; 0 if an input is a bare frame
    multiple: int = added(1)  # a run's length is a multiple of this

    def framed(self, recipe: Recipe) -> Preprocessing:
        if recipe.framing == "crop":
            return self
        # A random view needs a margin to move in.
        return replace(self, resize=round(self.crop * 8 / 7) if recipe.view else self.crop, squash=True)

    def run_length(self, frames: int) -> int:
        """Of the runs that a clip of so many frames is cut into, as evenly as can be."""
        return math.ceil(frames / math.ceil(frames / self.run) / self.multiple) * self.multiple


def resnet50_preprocessing(backbone: Backbone) -> Preprocessing:
    crop = backbone.image_size or 224
    rgb = Preprocessing(resize=round(crop * 256 / 224), crop=crop)
    return replace(rgb, mean=(0.5,), std=(0.226,)) if backbone.flow else rgb


def nearest_multiple(count: int, step: int) -> int:
    return max(1, round(count / step)) * step


def slug(name: str) -> str:
    return "".join(letter if letter.isalnum() else "-" for letter in name)[:60]
