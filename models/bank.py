"""Embedded videos, and the fastest way to compare many pairs of them."""

from collections.abc import Callable
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

Embedded = Tensor | dict[str, Tensor]
# (batch, a, ...) and (batch, b, ...) to (batch, a, b, ...)
Measure = Callable[[Tensor, Tensor], Tensor]

VECTOR = "vector"
MAX_TABLE_VALUES = 1 << 26  # 256 MB: past this, no all-pairs table is built
WORKING_VALUES = 1 << 22  # gathered at once, so that they stay in cache
BLOCK_VECTORS = 1200  # on each side of one block of a table


def dot(left: Tensor, right: Tensor) -> Tensor:
    """Inner products of every vector of each left item with every vector of each right item."""
    rows, columns = left.flatten(1, -2), right.flatten(1, -2)
    products = F.linear(rows, columns[0]) if len(left) == 1 else rows @ columns.mT
    shaped = products.view(len(left), *left.shape[1:-1], *right.shape[1:-1])
    return shaped.movedim(left.ndim - 1, 2)


class Bank:
    """`bank[indices]` gives embeddings; `bank.compare` gives a measure between them.

    Told how many episodes are coming, it answers from a table of all pairs wherever that is less work.
    """

    def __init__(self, embedded: Embedded, n_episodes: int = 0, classes: Tensor | None = None) -> None:
        self.fields = embedded if isinstance(embedded, dict) else {VECTOR: embedded}
        self.names: dict[str, Tensor] = {}  # (classes, width), for each stream that can embed text
        self._n_episodes, self._classes = n_episodes, classes
        self._tables: dict[object, Tensor] = {}

    def __len__(self) -> int:
        return len(next(iter(self.fields.values())))

    def __getitem__(self, indices: Tensor) -> Tensor:
        return self.take(VECTOR, indices)

    def take(self, field: str, indices: Tensor) -> Tensor:
        return _rows(self.fields[field], indices)

    def compare(
        self, a: Tensor, b: Tensor, measure: Measure = dot, left: str = VECTOR, right: str = VECTOR
    ) -> Tensor:
        """Indices (episodes, a) and (episodes, b) to (episodes, a, b, ...)."""
        key = (measure, left, right)
        if key not in self._tables:
            # A pair inside one big product costs a fraction of a pair that is gathered alone.
            gain = 32 if self.fields[left].ndim == 2 else 4
            wanted = gain * self._n_episodes * a.shape[1] * b.shape[1]
            if not self._is_worthwhile(len(self) ** 2, wanted, *key):
                return self._directly(a, b, *key)
            self._tables[key] = self._table(slice(0, len(self)), *key).flatten(0, 1)
        return _rows(self._tables[key], a[:, :, None] * len(self) + b[:, None, :])

    def compare_classmates(self, a: Tensor, b: Tensor, measure: Measure = dot, field: str = VECTOR) -> Tensor:
        """The same, where each row of `a` and `b` holds one class; that table is far smaller."""
        if self._classes is None or (measure, field, field) in self._tables:
            return self.compare(a, b, measure, field, field)
        key = (measure, field)
        sizes = self._classes.bincount()  # videos are sorted by class
        starts, width = sizes.cumsum(0) - sizes, int(sizes.max())
        if key not in self._tables:
            wanted = 32 * self._n_episodes * a.shape[1] * b.shape[1]
            if not self._is_worthwhile(len(self) * width, wanted, measure, field, field):
                return self._directly(a, b, measure, field, field)
            table = self.fields[field].new_zeros(len(self), width, *self._pair_shape(measure, field, field))
            for start, size in zip(starts.tolist(), sizes.tolist(), strict=True):
                members = slice(start, start + size)
                table[members, :size] = self._table(members, measure, field, field)
            self._tables[key] = table.flatten(0, 1)
        return _rows(self._tables[key], a[:, :, None] * width + (b - starts[self._classes[b]])[:, None, :])

    def _pair_shape(self, measure: Measure, left: str, right: str) -> torch.Size:
        return measure(self.fields[left][None, :1], self.fields[right][None, :1]).shape[3:]

    def _is_worthwhile(self, pairs: int, wanted: int, measure: Measure, left: str, right: str) -> bool:
        return pairs <= wanted and pairs * self._pair_shape(measure, left, right).numel() <= MAX_TABLE_VALUES

    def _table(self, members: slice, measure: Measure, left: str, right: str) -> Tensor:
        rows, columns = self.fields[left][members], self.fields[right][members]
        is_symmetric = measure is dot and left == right and rows.ndim == 2
        return _symmetric_products(rows) if is_symmetric else _all_pairs(rows, columns, measure)

    def _directly(self, a: Tensor, b: Tensor, measure: Measure, left: str, right: str) -> Tensor:
        values = a.shape[1] * self.fields[left][0].numel() + b.shape[1] * self.fields[right][0].numel()
        if values > WORKING_VALUES:
            pairs = zip(a, b, strict=True)
            return torch.stack(
                [_all_pairs(self.take(left, x), self.take(right, y), measure) for x, y in pairs]
            )
        pieces = zip(a.split(WORKING_VALUES // values), b.split(WORKING_VALUES // values), strict=True)
        return torch.cat([measure(self.take(left, x), self.take(right, y)) for x, y in pieces])


def _all_pairs(rows: Tensor, columns: Tensor, measure: Measure) -> Tensor:
    """Block by block, so that a measure's own workings stay small."""
    down, across = (max(1, BLOCK_VECTORS // side.shape[1:-1].numel()) for side in (rows, columns))
    table = rows.new_empty(len(rows), len(columns), *measure(rows[None, :1], columns[None, :1]).shape[3:])
    for top, side in product(range(0, len(rows), down), range(0, len(columns), across)):
        block = measure(rows[None, top : top + down], columns[None, side : side + across])
        table[top : top + down, side : side + across] = block[0]
    return table


def _symmetric_products(vectors: Tensor, step: int = 300) -> Tensor:
    table = vectors.new_empty(len(vectors), len(vectors))
    for top in range(0, len(vectors), step):
        band = F.linear(vectors[top : top + step], vectors[top:])
        table[top:, top : top + step], table[top : top + step, top:] = band.T, band
    return table


def _rows(values: Tensor, indices: Tensor) -> Tensor:
    return values.index_select(0, indices.flatten()).view(*indices.shape, *values.shape[1:])
