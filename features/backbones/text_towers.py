"""The text towers of CLIP, SigLIP and X-CLIP, as torch modules from token numbers to vectors."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from features.backbones.export import export_module
from features.backbones.files import Export
from features.backbones.hub import OPEN_CLIP_WEIGHTS, fetch, fetch_json
from features.backbones.onnx_runtime import Embed
from features.backbones.transformers_models import build, load_model
from features.backbones.weights import read_weights
from features.catalogue import open_clip_repository
from features.recipe import Backbone

# OpenCLIP's names for the weights, and Transformers' names for the same.
RENAMES = {
    r"^token_embedding": "embeddings.token_embedding",
    r"^positional_embedding": "embeddings.position_embedding.weight",
    r"^ln_final": "final_layer_norm",
    r"^transformer\.resblocks": "encoder.layers",
    r"\.ln_(\d)": r".layer_norm\1",
    r"\.attn\.": ".self_attn.",
    r"\.c_fc": ".fc1",
    r"\.c_proj": ".fc2",
}


class TextTower(nn.Module):
    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        repository = open_clip_repository(backbone.name)
        model = _from_open_clip(repository) if repository else load_model(backbone, None)
        self.encoder: Any = model.text_model
        self.projection = getattr(model, "text_projection", nn.Identity())
        self.eval()

    def forward(self, tokens: Tensor) -> Tensor:
        return self.projection(self.encoder(tokens).pooler_output)


def export_text_tower(backbone: Backbone, export: Export, examples: Sequence[list[int]]) -> None:
    example, check = (torch.tensor([tokens]) for tokens in examples)
    export_module(TextTower(backbone), export, example, check)


def run_text_tower(backbone: Backbone) -> Embed:
    tower = TextTower(backbone)

    @torch.inference_mode()
    def embed(tokens: np.ndarray) -> np.ndarray:
        return tower(torch.from_numpy(tokens)).numpy()

    return embed


def _from_open_clip(repository: str) -> nn.Module:
    file, config = fetch(repository, OPEN_CLIP_WEIGHTS), fetch_json(repository, "open_clip_config.json")
    weights, config, text = read_weights(file), config["model_cfg"], config["model_cfg"]["text_cfg"]
    state = {"text_projection.weight": weights.pop("text_projection").T.contiguous()}
    for name, tensor in weights.items():
        if name.startswith("visual."):
            continue
        for theirs, ours in RENAMES.items():
            name = re.sub(theirs, ours, name)
        if "in_proj_" in name:
            for letter, third in zip("qkv", tensor.chunk(3), strict=True):
                state["text_model." + name.replace("in_proj_", f"{letter}_proj.")] = third.clone()
        else:
            state["text_model." + name] = tensor
    vocabulary, width = weights["token_embedding.weight"].shape
    settings = {
        "vocab_size": vocabulary,
        "eos_token_id": vocabulary - 1,
        "max_position_embeddings": len(weights["positional_embedding"]),
        "hidden_size": width,
        "intermediate_size": len(weights["transformer.resblocks.0.mlp.c_fc.bias"]),
        "num_hidden_layers": text["layers"],
        "num_attention_heads": text["heads"],
        "projection_dim": config["embed_dim"],
        "hidden_act": "quick_gelu" if config.get("quick_gelu") else "gelu",
    }
    return build("CLIPTextModelWithProjection", settings, state, f"{file} does not hold a CLIP text tower")
