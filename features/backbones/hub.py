"""A model's files, from the hub or from a folder. A copy on this machine is used without asking the hub."""

import json
from pathlib import Path
from typing import Any

from features.errors import UserError

WEIGHTS = "model.safetensors"
WEIGHTS_INDEX = "model.safetensors.index.json"
OPEN_CLIP_WEIGHTS = "open_clip_model.safetensors"


def fetch(repository: str, *names: str, advice: str = "") -> Path:
    """The first of `names` that a hub repository, or a folder, has."""
    if Path(repository).is_absolute():
        for name in names:
            if (Path(repository) / name).is_file():
                return Path(repository) / name
        raise UserError(f"{repository} has no {' or '.join(names)}. Name a folder that holds a whole model.")
    from huggingface_hub import hf_hub_download

    for is_local in (True, False):
        for name in names:
            try:
                return Path(hf_hub_download(repository, name, local_files_only=is_local))
            except Exception as error:  # the hub client passes on its HTTP library's own errors
                cause = error
    advice = advice or "Check the name and the connection, or pass a folder that holds a copy as --backbone."
    raise UserError(f"Cannot get {names[0]} of {repository} ({type(cause).__name__}). {advice}") from cause


def fetch_json(repository: str, *names: str) -> dict[str, Any]:
    path = fetch(repository, *names)
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is damaged. Delete it, and fetch the model again.") from error


def fetch_weights(repository: str) -> list[Path]:
    """A Transformers model's safetensors: one file, or the several that its index lists."""
    advice = "Only safetensors are loaded, never pickles. Check the connection, or pass a file as --weights."
    first = fetch(repository, WEIGHTS, WEIGHTS_INDEX, advice=advice)
    if first.name == WEIGHTS:
        return [first]
    names = set(fetch_json(repository, WEIGHTS_INDEX)["weight_map"].values())
    return [fetch(repository, name) for name in sorted(names)]
