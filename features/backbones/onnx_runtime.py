"""The CPU runtime: one single-threaded session for each core."""

from collections.abc import Callable

import numpy as np

INPUT = "pixels"


def load_network(path: str) -> Callable[[np.ndarray], np.ndarray]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    def embed(pixels: np.ndarray) -> np.ndarray:
        # A frame at a time keeps activations in cache, and makes each result independent of its batch.
        return np.concatenate([session.run(None, {INPUT: frame[None]})[0] for frame in pixels])

    return embed
