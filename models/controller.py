"""The LSTM of Xu, Zhu and Yang 2017 (Eq. 9 to 12), layer-normalised and with dropout as in section 4.2."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


def glorot(inputs: int, outputs: int, gain: float = 1.0) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.xavier_uniform_(layer.weight, gain)
    return layer


class Controller(nn.Module):
    def __init__(self, inputs: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.from_input, self.from_state = glorot(inputs, 4 * hidden), glorot(hidden, 4 * hidden, gain=0.1)
        self.gate_norm, self.cell_norm = nn.GroupNorm(4, 4 * hidden), nn.LayerNorm(hidden)
        self.dropout = nn.Dropout(dropout)
        nn.init.ones_(self.gate_norm.bias[hidden : 2 * hidden])  # start by remembering

    def begin(self) -> Callable[[Tensor], Tensor]:
        """Eq. 12 from a zero state: call the result with each step's input, for that step's output."""
        step = self._recurrence()
        return lambda x: step(self.from_input(self.dropout(x)))

    def forward(self, sequence: Tensor) -> Tensor:
        """(steps, batch, inputs) to (steps, batch, hidden)."""
        return torch.stack(list(map(self._recurrence(), self.from_input(self.dropout(sequence)))))

    def _recurrence(self) -> Callable[[Tensor], Tensor]:
        state: tuple[Tensor, Tensor] | None = None

        def step(driven: Tensor) -> Tensor:
            nonlocal state
            gates = driven + self.from_state(state[0]) if state else driven
            i, f, o, g = self.gate_norm(gates).chunk(4, -1)  # Eq. 9
            c = i.sigmoid() * g.tanh() + (f.sigmoid() * state[1] if state else 0)  # Eq. 10
            state = o.sigmoid() * self.cell_norm(c).tanh(), c  # Eq. 11
            return self.dropout(state[0])

        return step
