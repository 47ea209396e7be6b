"""What is cached for each file."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AfterValidator

from features.catalogue import RESNET50, stream_names
from features.recipe import MAX_FRAMES
from models.settings import setting
from pipeline.runtime.settings import AnyCase, Location

BackboneName = Annotated[str, AfterValidator(lambda text: "+".join(stream_names(text)))]


@dataclass(frozen=True)
class Extraction:
    """What is cached for each file."""

    frames: int = setting(10, "Frames a video, as in the CMN paper's ablations.", ge=1, le=MAX_FRAMES)
    fps: float | None = setting(None, "Frames a second instead, for variable lengths.", gt=0, le=1000)
    backbone: BackboneName = setting(
        RESNET50, "resnet50, clip, siglip, xclip, vjepa2, motion, a timm name or a hub id; A+B joins."
    )
    weights: Location | None = setting(None, "A safetensors file to use instead of the hub's weights.")
    image_size: int | None = setting(
        None, "Input side in pixels; the backbone's own by default.", ge=32, le=1024
    )
    precision: Annotated[Literal["auto", "fp32", "bf16", "fp16", "int8"], AnyCase] = setting(
        "auto", "bf16 where it is safe and fast, else exact fp32; fp16 needs CUDA; int8 is rough."
    )
    decoder: Annotated[Literal["decord", "pyav"], AnyCase] = setting(
        "decord", "PyAV reads whatever decord gets wrong in either case."
    )
    framing: Annotated[Literal["crop", "whole"], AnyCase] = setting(
        "crop", "The papers' centre crop, or the whole picture squeezed into a square."
    )


@dataclass(frozen=True)
class Importing:
    features: Location | None = setting(None, "ImportFeatures: a folder of .npy files, one for each video.")
    suffix: str = setting("", "ImportFeatures: the end of the file stems to use, such as _resnet50.")
