"""Choose between the CPU and a GPU, and set either up to give repeatable results."""

import ctypes
import os
import warnings
from functools import cache

from features.backbones.openvino_runtime import vector_instructions
from features.errors import UserError
from pipeline.runtime.messages import log

LONGEST_WAIT = 24 * 86_400  # seconds; a timeout meant as "for ever" overflows in httpcore2 2.19


def set_up_libraries() -> None:
    """Each library reads these as it loads, so call this before. The user's own stand, up to LONGEST_WAIT."""
    # Threads that spin while they wait make two runs on one machine over ten times slower than one.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages spare large tensors most page faults
    for switch in ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY"):  # both report their use by default
        os.environ.setdefault(switch, "1")
    for wait in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        if (seconds := os.environ.get(wait, "")).isdecimal():
            os.environ[wait] = str(min(int(seconds), LONGEST_WAIT))


def has_driver() -> bool:
    """Without one, the seconds that importing torch takes are spared."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def has_bf16() -> bool:
    """Whether the processor multiplies bf16 itself, as AMD's do from Zen 4 on and Intel's recent Xeons."""
    return "avx512_bf16" in vector_instructions()


def count_gpus() -> int:
    if not has_driver():
        return 0
    import torch

    with warnings.catch_warnings(action="ignore"):
        return torch.cuda.device_count()


@cache
def choose(asked: str, gpu: str | None) -> str:
    """`gpu` if it works, and otherwise the CPU."""
    problem = _start(gpu) if gpu else "torch sees no GPU"
    if gpu and not problem:
        return gpu
    if asked == "cuda":
        raise UserError(f"--device cuda was asked for, but {problem}. Use --device auto.")
    if gpu or (asked == "auto" and has_driver()):
        log.warning("Using the CPU, because %s.", problem)
    return "cpu"


def _start(gpu: str) -> str:
    """Why torch cannot use this GPU, or "". A listed one may still lack a driver, kernels or memory."""
    import torch

    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuBLAS is not repeatable without it
    try:
        with warnings.catch_warnings(action="ignore"):
            trial = torch.ones(2, 2, 2, 2, device=gpu)
            (torch.nn.functional.conv2d(trial, trial) @ trial[..., :1, :]).sum().item()
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        return f"torch cannot use the GPU ({cause})"
    # TF32 is on by default for convolutions, and would quietly make fp32 inexact.
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    torch.use_deterministic_algorithms(True, warn_only=True)  # a user's method may need another kernel
    return ""
