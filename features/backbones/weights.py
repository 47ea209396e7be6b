"""Weights come from safetensors files only."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from features.backbones.hub import WEIGHTS, fetch
from features.errors import UserError


def download(repository: str, *others: str) -> Path:
    address = f"https://huggingface.co/{repository}/resolve/main/{WEIGHTS}"
    return fetch(repository, WEIGHTS, *others, advice=f"Download {address} and pass it as --weights.")


def read_weights(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except SafetensorError as error:
        raise UserError(
            f"{path} is not a whole safetensors file. If it is a damaged download, delete it and run again. "
            "Pickles (.pth) are never loaded: convert one that you trust with "
            "safetensors.torch.save_file(torch.load('in.pth'), 'out.safetensors')."
        ) from error
