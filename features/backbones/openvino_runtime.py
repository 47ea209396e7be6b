"""The CPU runtime for bf16, which ONNX Runtime lacks on x86."""

import sys
from pathlib import Path

from features.backbones.onnx_runtime import Embed, one_at_a_time

SETTINGS = {
    "INFERENCE_PRECISION_HINT": "dynamic",  # the types in the file; by default it rounds everything
    "INFERENCE_NUM_THREADS": 1,
    "ENABLE_CPU_PINNING": False,  # or every worker would take the same core
}


def open_compiled(network: Path) -> Embed:
    # Importing OpenVINO reports to Google Analytics, unless that package seems to be missing.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    compiled = openvino.Core().compile_model(network, "CPU", SETTINGS)
    return one_at_a_time(lambda batch: compiled(batch)[0])
