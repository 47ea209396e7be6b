"""Backbones as torch modules from bytes to vectors, always with real weights."""

from pathlib import Path

import torch
from torch import Tensor, nn

from features.backbones.timm_models import load_timm
from features.backbones.transformers_models import load_transformers
from features.backbones.weights import download, read_weights
from features.catalogue import RESNET50, uses_transformers
from features.errors import UserError
from features.recipe import FLOW_STACK, Backbone, Preprocessing, resnet50_preprocessing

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

    def forward(self, pixels: Tensor) -> Tensor:
        """Bytes, (frames, height, width, channels) or (runs, frames, ...), to one vector for each frame."""
        order = (0, 1, 4, 2, 3) if self.preprocessing.run else (0, 3, 1, 2)
        return self.body((pixels.to(self.mean.dtype).permute(order) - self.mean) / self.std)


def load_network(backbone: Backbone, weights: Path | None) -> tuple[Network, nn.Linear | None]:
    """The network in evaluation mode, and its ImageNet classifier if it has one."""
    if uses_transformers(backbone.name):
        return Network(*load_transformers(backbone, weights)).eval(), None
    body, preprocessing, head = (_resnet50 if backbone.name == RESNET50 else load_timm)(backbone, weights)
    classifier = head if isinstance(head, nn.Linear) and head.out_features == IMAGENET_CLASSES else None
    return Network(body, preprocessing).eval(), classifier


def _resnet50(backbone: Backbone, weights: Path | None) -> tuple[nn.Module, Preprocessing, nn.Module | None]:
    import torchvision

    state = read_weights(weights or download(RESNET50_REPOSITORY))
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
    return body, resnet50_preprocessing(backbone), head


def _load(module: nn.Module, state: dict[str, Tensor], source: Path | None) -> None:
    try:
        module.load_state_dict(state, assign=True)
    except RuntimeError as error:
        raise UserError(f"{source} does not hold the weights of torchvision's ResNet-50.") from error
    module.float()
