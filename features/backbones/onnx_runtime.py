"""The CPU runtime: one single-threaded session for each core."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

INPUT = "pixels"
Embed = Callable[[np.ndarray], np.ndarray]


def open_session(network: Path | bytes) -> Embed:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # failures are raised as well
    session = onnxruntime.InferenceSession(network, options, providers=["CPUExecutionProvider"])

    def embed(inputs: np.ndarray) -> np.ndarray:
        # A frame or run at a time keeps activations in cache, and each result independent of its batch.
        return np.concatenate([session.run(None, {INPUT: one[None]})[0] for one in inputs])

    return embed
