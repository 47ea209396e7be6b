"""CUDA's rules on where tensors live, without a GPU: the work stays on the CPU, and storages carry a mark.

This finds a tensor on the wrong device. It says nothing of CUDA's kernels, speed or memory.
"""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU = torch.device("cuda:0")
# CUDA lets these take tensors of both kinds.
MAY_MIX = ("copy_", "__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as")


class PretendGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.n_operations = 0  # on the GPU

    def __torch_function__(self, function, _types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        if name == "_parse_to":
            return function(*args, **kwargs)
        if name in ("to", "cpu"):
            return _moved(*args, **kwargs) if name == "to" else _moved(args[0], "cpu")
        tensors = _tensors(args, kwargs)
        uses_gpu = any(map(_is_marked, tensors))
        if uses_gpu and name == "__get__" and function.__self__.__name__ in ("device", "is_cpu"):
            return GPU if function.__self__.__name__ == "device" else False
        if uses_gpu:
            _check(name, args, tensors)
        if kwargs.get("device") is not None:
            uses_gpu = torch.device(kwargs["device"]).type == "cuda"
            kwargs["device"] = "cpu" if uses_gpu else kwargs["device"]
        result = function(*args, **kwargs)
        if uses_gpu and name not in MAY_MIX:
            self.n_operations += 1
            for tensor in _tensors(result):
                tensor.untyped_storage().is_marked = True
        return result


def _check(name, args, tensors):
    if name in ("numpy", "__array__"):
        raise TypeError("A tensor on the GPU was read as a NumPy array.")
    if name in ("__getitem__", "__setitem__") and _is_marked(args[0]):
        tensors = _tensors(args[0], args[2:])  # indices may stay on the CPU
    if name not in MAY_MIX and any(tensor.ndim and not _is_marked(tensor) for tensor in tensors):
        raise RuntimeError(f"{name} was given tensors on both the GPU and the CPU.")


def _moved(tensor, *args, **kwargs):
    if args and isinstance(args[0], Tensor):
        device, dtype = GPU if _is_marked(args[0]) else torch.device("cpu"), args[0].dtype
    else:
        device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
    to_gpu = _is_marked(tensor) if device is None else device.type == "cuda"
    moved = tensor.to(dtype or tensor.dtype, copy=to_gpu != _is_marked(tensor))
    moved.untyped_storage().is_marked = to_gpu
    return moved


def _tensors(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def _is_marked(tensor):
    return getattr(tensor.untyped_storage(), "is_marked", False)
