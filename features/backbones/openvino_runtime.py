"""The CPU runtime for bf16, which ONNX Runtime lacks on x86."""

import importlib.metadata
import re
import sys
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from features.backbones.onnx_runtime import Embed, one_at_a_time
from features.storage import digest

COMPILED_SUFFIX = ".blob"
SETTINGS = {
    "INFERENCE_PRECISION_HINT": "dynamic",  # the types in the graph; by default it rounds everything
    "INFERENCE_NUM_THREADS": 1,
    "ENABLE_CPU_PINNING": False,  # or every worker would take the same core
}


@cache
def vector_instructions() -> list[str]:
    """This processor's, as Linux names them."""
    details = Path("/proc/cpuinfo")
    return sorted(set(re.findall(r"\b(?:avx|amx)\w*", details.read_text()))) if details.exists() else []


def compiled_name() -> str:
    """A compiled network opens in half the time, but is only for this release and kind of processor."""
    return f"bf16-{digest(importlib.metadata.version('openvino'), vector_instructions())}{COMPILED_SUFFIX}"


def compile_network(onnx: bytes) -> memoryview:
    core = _openvino().Core()
    return core.compile_model(core.read_model(onnx), "CPU", SETTINGS).export_model().getbuffer()


def open_compiled(network: Path | memoryview) -> Embed:
    openvino = _openvino()
    # Mapped, so that the workers share one copy.
    content = np.memmap(network, mode="c") if isinstance(network, Path) else np.frombuffer(network, np.uint8)
    tensor = openvino.Tensor(content, shared_memory=True)
    compiled = openvino.Core().import_model(tensor, "CPU", SETTINGS)
    compiled.weights = tensor  # it reads them in place, and would let Python free them
    return one_at_a_time(lambda batch: compiled(batch)[0])


def _openvino() -> Any:
    # Importing it reports to Google Analytics, unless that package seems to be missing.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    return openvino
