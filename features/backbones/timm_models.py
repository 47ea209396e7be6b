"""timm's image models, and the image towers of the CLIP checkpoints that timm publishes."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from features.backbones.hub import OPEN_CLIP_WEIGHTS
from features.backbones.weights import download, read_weights
from features.catalogue import ALIASES, open_clip_repository
from features.errors import UserError
from features.recipe import Backbone, Preprocessing

FRAMES_TOGETHER = 16  # a ViT's frame has too few tokens to keep a core busy


class EachFrame(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, runs: Tensor) -> Tensor:
        return self.model(runs.flatten(0, 1))


def load_timm(backbone: Backbone, weights: Path | None) -> tuple[nn.Module, Preprocessing, nn.Module | None]:
    import timm

    name = backbone.name.removeprefix("timm/")
    config = _pretrained_config(name)
    if not weights and not config.hf_hub_id:
        raise UserError(f"timm has no pretrained weights on the hub for {name}. Name a file with --weights.")
    if config.crop_mode == "border" or config.crop_pct > 1:
        raise UserError(
            f"{name} pads its input instead of cropping it, which is not supported. Pick another."
        )
    file = weights or download(config.hf_hub_id, OPEN_CLIP_WEIGHTS)
    read_weights(file)
    is_clip = not weights and file.name == OPEN_CLIP_WEIGHTS and bool(open_clip_repository(name))
    if is_clip and (quick := name.replace("_clip_", "_clip_quickgelu_")) in timm.list_pretrained():
        name = quick  # timm lists these weights under two activations; this is the one they were trained with
    crop = backbone.image_size or config.input_size[1]
    sized = {"img_size": crop} if config.fixed_input_size else {}
    source = {"file": str(file), "custom_load": False}  # some ViTs' own loaders expect .npz
    try:
        body = timm.create_model(name, pretrained=True, pretrained_cfg_overlay=source, **sized)
    except RuntimeError as error:
        raise UserError(f"{file} does not fit {name}. Name the weights of that architecture.") from error
    resize, squash = math.floor(crop / config.crop_pct), config.crop_mode == "squash"
    preprocessing = Preprocessing(resize, crop, config.interpolation, squash, config.mean, config.std)
    if is_clip:  # its head projects into the space that it shares with text
        return EachFrame(body), replace(preprocessing, run=FRAMES_TOGETHER), None
    head = body.get_classifier()
    body.reset_classifier(0)
    return body, preprocessing, head


def _pretrained_config(name: str) -> Any:
    import timm

    try:
        return timm.models.get_pretrained_cfg(name, allow_unregistered=False)
    except RuntimeError as error:
        raise UserError(
            f"--backbone {name} is not a timm model (timm.list_pretrained() names them), a hub id such as "
            f"microsoft/xclip-base-patch32, a folder such as ./model, or one of {', '.join(ALIASES)}."
        ) from error
