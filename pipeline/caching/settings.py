"""What is cached for each file."""

from dataclasses import dataclass
from typing import Annotated, Literal

from features.recipe import MAX_FRAMES, RESNET50
from models.settings import setting
from pipeline.runtime.settings import AnyCase, Location


@dataclass(frozen=True)
class Extraction:
    """What is cached for each file."""

    frames: int = setting(10, "Frames a video, as in the CMN paper's ablations.", ge=1, le=MAX_FRAMES)
    fps: float | None = setting(None, "Frames a second instead, for variable lengths.", gt=0, le=1000)
    backbone: str = setting(RESNET50, "torchvision's ImageNet V1 ResNet-50, or any timm model name.")
    weights: Location | None = setting(None, "A safetensors file to use instead of the hub's weights.")
    image_size: int | None = setting(
        None, "Input side in pixels; the backbone's own by default.", ge=32, le=1024
    )
    precision: Annotated[Literal["fp32", "fp16", "int8"], AnyCase] = setting(
        "fp32", "fp32 is exact; fp16 needs CUDA; int8 is the fastest on a CPU."
    )
    decoder: Annotated[Literal["decord", "pyav"], AnyCase] = setting(
        "decord", "PyAV reads whatever decord gets wrong in either case."
    )


@dataclass(frozen=True)
class Importing:
    features: Location | None = setting(None, "ImportFeatures: a folder of .npy files, one for each video.")
    suffix: str = setting("", "ImportFeatures: the end of the file stems to use, such as _resnet50.")
