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
    return one_at_a_time(lambda batch: session.run(None, {INPUT: batch})[0])


def one_at_a_time(embed: Embed) -> Embed:
    """A frame or run at a time keeps activations in cache, and each result independent of its batch."""
    return lambda inputs: np.concatenate([embed(one[None]) for one in inputs])


def mean_cosine(rows: np.ndarray, others: np.ndarray) -> float:
    return np.mean((rows * others).sum(1) / np.linalg.norm(rows, axis=1) / np.linalg.norm(others, axis=1))
