"""Models on disk: safetensors, with a JSON record in the header."""

import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from features.errors import DamagedError, UserError
from features.storage import PARTIAL_SUFFIX, atomic, check_version, digest, record_text
from models.registry import Registration
from models.settings import as_released
from pipeline.evaluation.methods import built_in
from pipeline.evaluation.specs import ModelSpec, method_class, users_method
from pipeline.runtime.settings import absolute, resolve

MODEL_FILE = "model.safetensors"


def save_tensors(path: Path, tensors: Mapping[str, Tensor], **record: object) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    record["checksum"] = _checksum(plain, json.loads(record_text(**record)))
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
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, FileNotFoundError, KeyError, TypeError, ValueError) as error:
        raise DamagedError(path) from error
    # The first release wrote no checksum.
    if (checksum := record.pop("checksum", None)) and checksum != _checksum(tensors, record):
        raise DamagedError(path)
    return tensors, record


def _checksum(tensors: Mapping[str, Tensor], record: Mapping[str, object]) -> str:
    def summary(tensor: Tensor) -> object:
        content = tensor.reshape(-1).view(torch.uint8).numpy().data if tensor.numel() else b""
        return str(tensor.dtype), list(tensor.shape), xxhash.xxh3_128_hexdigest(content)

    return digest(record, {name: summary(tensor) for name, tensor in tensors.items()})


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


def model_record(spec: ModelSpec, method: Any) -> dict[str, Any]:
    """What `rebuild` needs beside the tensors."""
    record = {"name": spec.name, "dim": method.dim, "settings": method.settings}
    return record | ({"code": spec.method.own_code} if spec.method.file else {})


def is_current(record: Mapping[str, Any], file: str | Path = "") -> bool:
    """Whether the user's method in `file` is still what it was when this record was saved."""
    return not (file and "code" in record) or record["code"] == users_method(absolute(file)).own_code


def load_model(folder: str | Path, device: str = "cpu", file: str | Path = "") -> Any:
    """A model from its folder under WORKDIR/trained, with what is known of it as `.record`.

    A method of your own needs its .py `file`: a saved model never decides what code is run.
    """
    path = Path(folder) / MODEL_FILE
    if not path.is_file() and not Path(folder).is_dir():
        raise UserError(f"{folder} is not the folder of a trained model. Those are under WORKDIR/trained.")
    return rebuild(*load_tensors(path), device, file)


def rebuild(tensors: dict[str, Tensor], record: dict[str, Any], device: str, file: str | Path = "") -> Any:
    known = _method_of(record, file)
    settings = as_released(known.settings) | record["settings"]
    method = build(known.target, record["dim"], resolve(known.settings, settings), 0, "cpu")
    if "layers" in record:
        method.build(**record["layers"])
    method.load_state_dict(tensors)
    method.record = record
    return method.to(device).eval()


def _method_of(record: Mapping[str, Any], file: str | Path) -> Registration:
    name = record["name"]
    if name == "best" and "focus" in record["settings"]:
        name = "frame-votes"  # what the first release called best
    if not file:
        if name not in built_in() or "code" in record:
            raise UserError(
                f"{name} is not a built-in model, and a saved file never decides what code is run. "
                f"Name its .py file as well, such as {name.replace('-', '_')}.py."
            )
        return built_in()[name]
    method = users_method(absolute(file))
    if method.name != name:
        raise UserError(f"This model is {name}, which {file} does not define. Name the file of {name}.")
    if record.get("code", method.own_code) != method.own_code:
        raise UserError(
            f"{file}, or a file that it imports, has changed since this {name} was saved. "
            "Restore that version, or make the model again."
        )
    return method
