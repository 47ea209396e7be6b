"""The LSTM of Xu, Zhu and Yang 2017 (Eq. 9 to 12), layer-normalised and with dropout as in section 4.2."""

import torch
from torch import Tensor, nn

State = tuple[Tensor, Tensor]  # h, c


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

    def step(self, x: Tensor, state: State | None) -> tuple[Tensor, State]:
        """Eq. 12. Gives the output, which has had dropout, and the state, which has not."""
        return self._advance(self.from_input(self.dropout(x)), state)

    def forward(self, sequence: Tensor) -> Tensor:
        """(steps, batch, inputs) to (steps, batch, hidden)."""
        state, outputs = None, []
        for driven in self.from_input(self.dropout(sequence)):
            output, state = self._advance(driven, state)
            outputs.append(output)
        return torch.stack(outputs)

    def _advance(self, driven: Tensor, state: State | None) -> tuple[Tensor, State]:
        gates = driven + self.from_state(state[0]) if state else driven
        i, f, o, g = self.gate_norm(gates).chunk(4, -1)  # Eq. 9
        c = i.sigmoid() * g.tanh() + (f.sigmoid() * state[1] if state else 0)  # Eq. 10
        h = o.sigmoid() * self.cell_norm(c).tanh()  # Eq. 11
        return self.dropout(h), (h, c)
