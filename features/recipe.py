"""Everything that determines a file's features."""

from dataclasses import dataclass, replace
from pathlib import Path

from features.storage import digest

RESNET50 = "resnet50"
FLOW_STACK = 10  # flow fields in one input, as in two-stream networks

MAX_FRAMES = 10_000
MAX_PIXELS = 16_384 * 8_640
MAX_ASPECT = 32


@dataclass(frozen=True)
class Backbone:
    name: str = RESNET50
    weights: str = ""  # identifies a weights file; "" for the hub's weights
    image_size: int | None = None
    flow: bool = False

    def folder(self, workdir: Path) -> Path:
        return workdir / "backbones" / f"{slug(self.name)}-{digest(self)}"


@dataclass(frozen=True)
class Recipe:
    backbone: Backbone = Backbone()
    media: str = "video"  # or "image", or "imported"
    precision: str = "fp32"
    decoder: str = "decord"
    frames: int = 10
    fps: float | None = None  # replaces `frames` when set
    view: int = 0  # 0 is the centre crop; each other number is one random crop of each video

    def folder(self, workdir: Path) -> Path:
        return workdir / "features" / f"{slug(self.backbone.name)}-{digest(self)}"

    @classmethod
    def from_record(cls, record: dict) -> "Recipe":
        return replace(cls(**record), backbone=Backbone(**record["backbone"]))

    def describe(self) -> str:
        if self.media == "imported":
            return f"imported features ({self.backbone.name})"
        sampling = f"{self.fps:g} frames a second" if self.fps else f"{self.frames} frames"
        words = [self.backbone.name, "images" if self.media == "image" else sampling, self.precision]
        extras = {
            "own weights": self.backbone.weights,
            "optical flow": self.backbone.flow,
            f"{self.backbone.image_size} px": self.backbone.image_size,
            f"random crop {self.view}": self.view,
        }
        return ", ".join(words + [word for word, applies in extras.items() if applies])


@dataclass(frozen=True)
class Preprocessing:
    """How a backbone wants its pixels."""

    resize: int = 256
    crop: int = 224
    interpolation: str = "bilinear"
    squash: bool = False  # resize both sides, rather than the short one
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)


def resnet50_preprocessing(backbone: Backbone) -> Preprocessing:
    crop = backbone.image_size or 224
    rgb = Preprocessing(resize=round(crop * 256 / 224), crop=crop)
    return replace(rgb, mean=(0.5,), std=(0.226,)) if backbone.flow else rgb


def slug(name: str) -> str:
    return "".join(letter if letter.isalnum() else "-" for letter in name)[:60]
