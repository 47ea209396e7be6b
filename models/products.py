"""Large float32 matrix products on a CPU, through oneDNN.

torch sends them to MKL, which on AMD processors takes two to three times as long.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

MIN_WEIGHTS = 1 << 18  # below this, setting oneDNN up costs more than it saves
HAS_ONEDNN = (
    torch.backends.cpu.get_cpu_capability().startswith("AVX") and torch.backends.mkldnn.is_available()
)


def linear(x: Tensor, weight: Tensor) -> Tensor:
    """x @ weight.T"""
    if HAS_ONEDNN and x.is_cpu and x.dtype == torch.float32 and x.numel() and weight.numel() >= MIN_WEIGHTS:
        return _OneDnnLinear.apply(x.reshape(-1, x.shape[-1]), weight).view(*x.shape[:-1], len(weight))
    return F.linear(x, weight)


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight) if self.bias is None else linear(x, self.weight) + self.bias


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(x, weight)
        # Other strides would fall to oneDNN's slow reference code.
        dense = weight if weight.is_contiguous() or weight.T.is_contiguous() else weight.contiguous()
        return torch.ops.mkldnn._linear_pointwise(x.contiguous(), dense, None, "none", [], "")

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        x, weight = context.saved_tensors
        wants_x, wants_weight = context.needs_input_grad
        return (
            _OneDnnLinear.apply(gradient, weight.T) if wants_x else None,
            _OneDnnLinear.apply(gradient.T, x.T) if wants_weight else None,
        )


def reused(weight: Tensor) -> Callable[[Tensor], Tensor]:
    """`linear` for a weight that a recurrence reuses: its gradient is one product, not one a step."""
    uses: list[tuple[Tensor, Tensor]] = []
    link = _GradientOfUses.apply(weight, uses)
    return lambda x: _Use.apply(x, link, weight.detach(), uses)


class _GradientOfUses(torch.autograd.Function):
    """Every use depends on this, so its backward runs after all of theirs."""

    @staticmethod
    def forward(context: Any, weight: Tensor, uses: list[tuple[Tensor, Tensor]]) -> Tensor:
        context.uses = uses
        return weight.new_zeros(())

    @staticmethod
    def backward(context: Any, _: Tensor) -> tuple[Tensor, None]:
        gradients, inputs = (torch.cat(column) for column in zip(*context.uses, strict=True))
        context.uses.clear()
        return linear(gradients.T, inputs.T), None


class _Use(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, x: Tensor, link: Tensor, weight: Tensor, uses: list[tuple[Tensor, Tensor]]
    ) -> Tensor:
        context.save_for_backward(x, weight)
        context.uses = uses
        return linear(x, weight)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, None, None]:
        x, weight = context.saved_tensors
        context.uses.append((gradient, x))
        return (
            linear(gradient, weight.T) if context.needs_input_grad[0] else None,
            x.new_zeros(()),
            None,
            None,
        )
