"""Prepare a backbone once for each work folder, so that later runs need neither torch nor the hub."""

import io
import warnings

import torch
import xxhash
from safetensors.torch import save

from features.backbones.files import BackboneFiles
from features.backbones.networks import RESNET50_REPOSITORY, Network, load_network
from features.backbones.onnx_runtime import INPUT
from features.errors import UserError
from features.recipe import FLOW_STACK, RESNET50
from features.storage import write_file, write_record


def open_backbone(files: BackboneFiles) -> Network:
    """Load the network; describe it the first time, and afterwards insist on the same weights."""
    network, classifier = load_network(files.backbone, files.weights)
    checksum = xxhash.xxh3_128()
    for _, tensor in sorted(network.state_dict().items()):
        checksum.update(tensor.contiguous().numpy().tobytes())
    if files.description.exists():
        if files.describe()["checksum"] != checksum.hexdigest():
            raise UserError(
                f"The weights of {files.backbone.name} differ from those behind this work folder's cache. "
                "Use another --workdir."
            )
        return network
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


def export_onnx(files: BackboneFiles) -> None:
    network = open_backbone(files)
    side = network.preprocessing.crop
    frame = torch.zeros(1, side, side, 2 * FLOW_STACK if files.backbone.flow else 3, dtype=torch.uint8)
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        # The TorchScript exporter takes a second, where the newer one takes ten.
        torch.onnx.export(network, (frame,), buffer, input_names=[INPUT], dynamo=False)  # type: ignore[arg-type]
    write_file(files.onnx("fp32"), buffer.getbuffer())
