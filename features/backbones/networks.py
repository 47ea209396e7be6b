"""Backbones as torch modules from bytes to vectors, always with real weights."""

import math
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from features.errors import UserError
from features.recipe import FLOW_STACK, RESNET50, Backbone, Preprocessing, resnet50_preprocessing

RESNET50_REPOSITORY = "timm/resnet50.tv_in1k"  # torchvision's IMAGENET1K_V1
IMAGENET_CLASSES = 1000


class Network(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, body: nn.Module, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.body, self.preprocessing = body, preprocessing
        self.register_buffer("mean", 255 * torch.tensor(preprocessing.mean).view(-1, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(preprocessing.std).view(-1, 1, 1))

    def forward(self, pixels: Tensor) -> Tensor:  # (batch, height, width, channels) uint8
        return self.body((pixels.to(self.mean.dtype).permute(0, 3, 1, 2) - self.mean) / self.std)


def load_network(backbone: Backbone, weights: Path | None) -> tuple[Network, nn.Linear | None]:
    """The network in evaluation mode, and its ImageNet classifier if it has one."""
    network, head = (_resnet50 if backbone.name == RESNET50 else _from_timm)(backbone, weights)
    is_imagenet = isinstance(head, nn.Linear) and head.out_features == IMAGENET_CLASSES
    return network.eval(), head if isinstance(head, nn.Linear) and is_imagenet else None


def _resnet50(backbone: Backbone, weights: Path | None) -> tuple[Network, nn.Module | None]:
    import torchvision

    state = _read_weights(weights or _download(RESNET50_REPOSITORY))
    head_state = {name: state.pop(f"fc.{name}") for name in ("weight", "bias") if f"fc.{name}" in state}
    with torch.device("meta"):  # no random start that a missing weight could leave behind
        body = torchvision.models.resnet50()
    body.fc = nn.Identity()
    if backbone.flow:
        channels = 2 * FLOW_STACK
        body.conv1 = nn.Conv2d(channels, 64, 7, stride=2, padding=3, bias=False)
        first = state["conv1.weight"]
        if first.shape[1] != channels:  # spread the colour filters evenly over the flow channels
            state["conv1.weight"] = first.sum(1, keepdim=True).repeat(1, channels, 1, 1) / channels
    _load(body, state, weights)
    head = nn.Linear(2048, len(head_state["bias"])) if head_state else None
    if head:
        _load(head, head_state, weights)
    return Network(body, resnet50_preprocessing(backbone)), head


def _from_timm(backbone: Backbone, weights: Path | None) -> tuple[Network, nn.Module | None]:
    import timm

    name = backbone.name.removeprefix("timm/")
    try:
        config = timm.models.get_pretrained_cfg(name, allow_unregistered=False)
    except RuntimeError as error:
        raise UserError(
            f"--backbone {name} is not a timm model; timm.list_pretrained() names them."
        ) from error
    if not weights and not config.hf_hub_id:
        raise UserError(f"timm has no pretrained weights on the hub for {name}. Name a file with --weights.")
    if config.crop_mode == "border":
        raise UserError(
            f"{name} pads its input instead of cropping it, which is not supported. Pick another."
        )
    file = weights or _download(config.hf_hub_id)
    _read_weights(file)
    crop = backbone.image_size or config.input_size[1]
    sized = {"img_size": crop} if config.fixed_input_size else {}
    try:
        body = timm.create_model(name, pretrained=True, pretrained_cfg_overlay={"file": str(file)}, **sized)
    except RuntimeError as error:
        raise UserError(f"{file} does not fit {name}. Name the weights of that architecture.") from error
    head = body.get_classifier()
    body.reset_classifier(0)
    resize, squash = math.floor(crop / config.crop_pct), config.crop_mode == "squash"
    preprocessing = Preprocessing(resize, crop, config.interpolation, squash, config.mean, config.std)
    return Network(body, preprocessing), head


def _download(repository: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # the hub client passes on its HTTP library's own errors
        raise UserError(
            f"Cannot get the weights ({type(error).__name__}). Download "
            f"https://huggingface.co/{repository}/resolve/main/model.safetensors and pass it as --weights."
        ) from error


def _read_weights(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except SafetensorError as error:
        raise UserError(
            f"{path} is not a safetensors file, and pickles (.pth) are never loaded. Convert one that you "
            "trust with safetensors.torch.save_file(torch.load('in.pth'), 'out.safetensors')."
        ) from error


def _load(module: nn.Module, state: dict[str, Tensor], source: Path | None) -> None:
    try:
        module.load_state_dict(state, assign=True)
    except RuntimeError as error:
        raise UserError(f"{source} does not hold the weights of torchvision's ResNet-50.") from error
    module.float()
