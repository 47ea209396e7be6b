"""Models on disk: safetensors, with a JSON record in the header."""

import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from features.errors import UserError
from features.storage import PARTIAL_SUFFIX, atomic, check_version, record_text
from models.registry import METHODS
from pipeline.evaluation.specs import method_class
from pipeline.runtime.settings import resolve

MODEL_FILE = "model.safetensors"


def save_tensors(path: Path, tensors: Mapping[str, Tensor], **record: object) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    # Straight to disk, since a checkpoint's bytes would be the run's peak in memory. safetensors makes a
    # private temporary file beside its target, so it gets a folder that is swept after a kill.
    with atomic(path) as partial, tempfile.TemporaryDirectory(PARTIAL_SUFFIX, ".", path.parent) as folder:
        file = Path(folder) / path.name
        try:
            save_file(plain, file, {"record": record_text(**record)})
        except SafetensorError as error:
            raise UserError(
                f"Cannot write {path}: {error}. If the disk is full, free some space and run again."
            ) from error
        partial.touch()
        shutil.copymode(partial, file)
        file.replace(partial)


def load_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            record = json.loads(file.metadata()["record"])
            check_version(record["format_version"], path)
            return {name: file.get_tensor(name) for name in file.keys()}, record  # noqa: SIM118
    except (SafetensorError, KeyError, TypeError) as error:
        raise UserError(
            f"{path} is damaged, or was not saved by fewshot-video. Delete or replace it."
        ) from error


def with_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def under_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {
        name.removeprefix(f"{prefix}/"): value
        for name, value in tensors.items()
        if name.startswith(f"{prefix}/")
    }


def training_state(module: nn.Module, optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
    tensors = with_prefix("model", module.state_dict())
    for number, state in optimizer.state_dict()["state"].items():
        tensors |= with_prefix(f"optimizer/{number}", state)
    return tensors


def restore_training(module: nn.Module, optimizer: torch.optim.Optimizer, tensors: dict[str, Tensor]) -> None:
    module.load_state_dict(under_prefix("model", tensors))
    groups = optimizer.state_dict()["param_groups"]
    states = {number: under_prefix(f"optimizer/{number}", tensors) for number in groups[0]["params"]}
    optimizer.load_state_dict(
        {"state": {n: state for n, state in states.items() if state}, "param_groups": groups}
    )


@contextmanager
def seeded(*seed: int) -> Iterator[None]:
    """Initialisers and dropout take no generator, so they get a private copy of torch's global one."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(hash(seed) % 2**63)
        yield


def build(target: str, dim: int, settings: object, seed: int, device: str) -> Any:
    with seeded(seed):
        return method_class(target)(dim, settings).to(device).eval()


def load_model(folder: str | Path, device: str = "cpu", target: str = "") -> Any:
    """A model from its folder under WORKDIR/trained, with what is known of it as `.record`."""
    tensors, record = load_tensors(Path(folder) / MODEL_FILE)
    return rebuild(tensors, record, device, target)


def rebuild(tensors: dict[str, Tensor], record: dict[str, Any], device: str, target: str = "") -> Any:
    # A saved file never decides what code is imported.
    if not target and record["name"] not in METHODS:
        raise UserError(
            f"{record['name']} is not a built-in model, so it cannot be loaded from its folder alone."
        )
    target = target or METHODS[record["name"]].target
    method = build(
        target, record["dim"], resolve(method_class(target).Settings, record["settings"]), 0, "cpu"
    )
    if "layers" in record:
        method.build(**record["layers"])
    method.load_state_dict(tensors)
    method.record = record
    return method.to(device).eval()
