"""Export a network to ONNX, so that later runs need neither torch nor the hub."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import xxhash
from safetensors.torch import save
from torch import Tensor, nn

from features.backbones.files import BackboneFiles, Export
from features.backbones.networks import RESNET50_REPOSITORY, Network, load_network
from features.backbones.onnx_runtime import INPUT, open_session
from features.catalogue import RESNET50
from features.errors import UserError
from features.storage import write_file, write_record

MAX_BYTES = 2**31 - 2**24  # one ONNX file holds 2 GiB, graph included
MIN_COSINE = 0.9999


def open_backbone(files: BackboneFiles) -> Network:
    """Load the network; describe it the first time, and afterwards insist on the same weights."""
    network, classifier = load_network(files.backbone, files.weights)
    checksum = xxhash.xxh3_128()
    for _, tensor in sorted(network.state_dict().items()):
        checksum.update(tensor.contiguous().numpy().tobytes())
    if (known := files.describe()) and known["checksum"] != checksum.hexdigest():
        raise UserError(
            f"The weights of {files.backbone.name} differ from those behind this work folder's cache. "
            f"Use another --workdir or, if the weights are the same, delete {files.description}."
        )
    if classifier:
        write_file(files.classifier, save(classifier.state_dict()))
    hub = RESNET50_REPOSITORY if files.backbone.name == RESNET50 else files.backbone.name
    write_record(
        files.description,
        weights=files.weights.name if files.weights else hub,
        checksum=checksum.hexdigest(),
        preprocessing=network.preprocessing,
    )
    return network


def export_backbone(files: BackboneFiles) -> None:
    network = open_backbone(files)
    for path in files.exported("bf16"):  # made from the export that this one replaces
        path.unlink()
    shapes = [files.input_shape(2), files.input_shape(1)]
    generator = torch.Generator().manual_seed(0)
    example, check = (torch.randint(256, shape, generator=generator, dtype=torch.uint8) for shape in shapes)
    export_module(network, files.export("fp32"), example, check)


def export_module(module: nn.Module, export: Export, example: Tensor, check: Tensor) -> None:
    """Trace with `example`, and keep the result if it agrees with torch on `check`.

    Where their second dimensions differ, the export takes any length there.
    """
    if sum(tensor.nbytes for tensor in module.parameters()) > MAX_BYTES:
        return export.rule_out("it is larger than the 2 GiB that an ONNX file holds")
    buffer: Any = io.BytesIO()  # the exporter's annotations leave out that it takes one
    lengths = {INPUT: {1: "length"}} if example.shape != check.shape else None
    with warnings.catch_warnings(action="ignore"), torch.no_grad(), _without_stdout():
        expected = module(check)
        try:
            # The TorchScript exporter takes a second, where the newer one takes ten.
            torch.onnx.export(
                module, (example,), buffer, input_names=[INPUT], dynamic_axes=lengths, dynamo=False
            )
            found: np.ndarray = open_session(buffer.getvalue())(check.numpy())
            cosine = torch.cosine_similarity(torch.from_numpy(found), expected).min()
        except MemoryError:
            raise
        except Exception as error:  # the exporter and the runtime each have many kinds
            return export.rule_out(f"it cannot be exported to ONNX ({type(error).__name__})")
    if not cosine >= MIN_COSINE:
        return export.rule_out("its ONNX export gives other vectors")
    return export.write(buffer.getbuffer())


@contextmanager
def _without_stdout() -> Iterator[None]:
    """A failing export prints its whole graph from C++, whatever `verbose` says."""
    saved = os.dup(1)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 1)
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
