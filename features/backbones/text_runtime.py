"""Run a backbone's text tower. Once it is exported, that needs neither torch nor Transformers."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from features.backbones.files import BackboneFiles
from features.backbones.hub import OPEN_CLIP_WEIGHTS, WEIGHTS, fetch, fetch_json
from features.backbones.onnx_runtime import open_session
from features.catalogue import open_clip_repository
from features.recipe import Backbone

OPEN_CLIP = "open_clip"
TOKENS = {"clip": 77, "xclip": 77, "siglip": 64, OPEN_CLIP: 77}  # where a config does not say


def open_text_tower(files: BackboneFiles) -> Callable[[Sequence[str]], np.ndarray] | None:
    """Texts to (texts, dim), or None if the backbone has no text tower."""
    kind = _kind(files.backbone)
    if kind not in TOKENS:
        return None
    tokenizer, source = _tokenizer(files.backbone.name, kind), files.source()
    export = source.export("text")
    with source.lock():
        if not export.is_settled():
            from features.backbones.text_towers import export_text_tower

            examples = [tokenizer.encode(text).ids for text in ("a video of a person walking", "a video")]
            export_text_tower(files.backbone, export, examples)
    if export.obstacle():
        from features.backbones.text_towers import run_text_tower

        embed = run_text_tower(files.backbone)
    else:
        embed = open_session(export.path)
    return lambda texts: np.concatenate([embed(np.array([tokenizer.encode(text).ids])) for text in texts])


def _kind(backbone: Backbone) -> str:
    if backbone.weights and not os.path.isabs(backbone.name):
        return ""  # the hub's text tower would not fit the user's weights
    if repository := open_clip_repository(backbone.name):
        return OPEN_CLIP if fetch(repository, WEIGHTS, OPEN_CLIP_WEIGHTS).name == OPEN_CLIP_WEIGHTS else ""
    return fetch_json(backbone.name, "config.json").get("model_type", "")


def _tokenizer(name: str, kind: str) -> Any:
    from tokenizers import Tokenizer

    repository = open_clip_repository(name) or name
    tokenizer = Tokenizer.from_file(str(fetch(repository, "tokenizer.json")))
    if kind == OPEN_CLIP:
        length = fetch_json(repository, "open_clip_config.json")["model_cfg"]["text_cfg"].get(
            "context_length"
        )
    else:
        length = (fetch_json(repository, "config.json").get("text_config") or {}).get(
            "max_position_embeddings"
        )
    tokenizer.enable_truncation(length or TOKENS[kind])
    tokenizer.no_padding()
    if kind == "siglip":  # it was trained on padded text, and reads its vector from the last place
        pad = fetch_json(repository, "tokenizer_config.json")["pad_token"]
        pad = pad if isinstance(pad, str) else pad["content"]
        tokenizer.enable_padding(pad_id=tokenizer.token_to_id(pad), length=length or TOKENS[kind])
    return tokenizer
