"""int8 quantisation. The quantised network stays with the cache, so later videos match.

An input is a frame or, for a network that sees several together, a run of frames.
"""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

from features.backbones.files import BackboneFiles
from features.backbones.onnx_runtime import INPUT, mean_cosine, open_session
from features.errors import UserError
from features.storage import PARTIAL_SUFFIX

MIN_COSINE = 0.97
CHECKED_FRAMES = 8


class Frames(quantization.CalibrationDataReader):
    def __init__(self, frames: Sequence[np.ndarray]) -> None:
        self._inputs = ({INPUT: frame[None]} for frame in frames)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._inputs, None)


def quantize(files: BackboneFiles, inputs: Sequence[np.ndarray]) -> None:
    exact = files.export("fp32").path
    with tempfile.TemporaryDirectory(PARTIAL_SUFFIX, ".", exact.parent) as folder:
        quantized = Path(folder) / "int8.onnx"
        logging.disable(logging.WARNING)  # advice about pre-processing, which the export has done
        try:
            if files.preprocessing().run:
                _quantize_as_it_runs(onnx.load(exact), quantized)
            else:
                _quantize_calibrated(onnx.load(exact), quantized, inputs)
        finally:
            logging.disable(logging.NOTSET)
        if not (cosine := _fidelity(files, quantized, inputs)) >= MIN_COSINE:
            raise UserError(
                f"{files.backbone.name} does not survive int8 on these frames: its features' cosine to fp32 "
                f"is {cosine:.3f}. Use --precision fp32."
            )
        files.export("int8").write(quantized.read_bytes())


def is_faithful(files: BackboneFiles, quantized: Path, inputs: Sequence[np.ndarray]) -> bool:
    try:
        return _fidelity(files, quantized, inputs) >= MIN_COSINE
    except Exception:  # ONNX Runtime has many kinds for a file that it cannot load
        return False


def _quantize_calibrated(network: onnx.ModelProto, target: Path, frames: Sequence[np.ndarray]) -> None:
    # Rounding the first layer costs more accuracy than any other; clipping rare peaks gains some.
    first_layer = [node.name for node in network.graph.node if node.op_type == "Conv"][:1]
    quantization.quantize_static(
        network,
        target,
        Frames(frames),
        op_types_to_quantize=["Conv", "Relu", "Add", "MaxPool", "MatMul"],
        activation_type=quantization.QuantType.QUInt8,
        nodes_to_exclude=first_layer,
        extra_options={"CalibMovingAverage": True, "CalibMovingAverageConstant": 0.1},
        per_channel=True,
        reduce_range=True,  # full-range weights overflow on processors without VNNI
    )


def _quantize_as_it_runs(network: onnx.ModelProto, target: Path) -> None:
    """A transformer's residual sums have peaks that no int8 range can hold, so only products are rounded."""
    quantization.quantize_dynamic(
        network, target, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True
    )


def _fidelity(files: BackboneFiles, quantized: Path, inputs: Sequence[np.ndarray]) -> float:
    """The mean cosine between a quantised network's features and the exact ones."""
    count = max(1, CHECKED_FRAMES // files.preprocessing().multiple)
    sample = np.stack(inputs[:: max(1, len(inputs) // count)])
    return mean_cosine(*(open_session(path)(sample) for path in (files.export("fp32").path, quantized)))
