"""Sample an external memory that lies on disk."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import torch

    from models.fitted import Pairs

FEATURES_FILE, LABELS_FILE = "features.f16", "labels.npz"


class StoredMemory:
    def __init__(
        self, folder: Path, names: list[str], source: str, device: str, vocabulary: int | None = None
    ) -> None:
        """`vocabulary` keeps only that many of the most frequent labels, and the items that have one."""
        from scipy.sparse import csr_array

        self.names, self._device = names, device
        with np.load(folder / LABELS_FILE, allow_pickle=False) as arrays:
            self._embeddings = arrays["embeddings"]
            labels, offsets = arrays[f"{source}_labels"], arrays[f"{source}_offsets"]
        n_items = len(offsets) - 1
        self.features = np.memmap(folder / FEATURES_FILE, "<f2", "r").reshape(n_items, -1)
        kept = np.argsort(-np.bincount(labels, minlength=len(self.names)), kind="stable")[:vocabulary]
        is_kept = np.isin(labels, kept).astype(np.float32)
        self.labels = csr_array((is_kept, labels, offsets), (n_items, len(self.names)))
        self.labels.eliminate_zeros()
        self.rows = np.flatnonzero(np.diff(self.labels.indptr))
        self._label_rows = np.arange(n_items)

    @property
    def label_dim(self) -> int:
        return self._embeddings.shape[1]

    def leave_out(self, rows: Sequence[int] | np.ndarray) -> None:
        self.rows = np.setdiff1d(self.rows, rows)

    def shuffle_labels(self, rng: np.random.Generator) -> None:
        self._label_rows[self.rows] = rng.permutation(self.rows)

    def sample(self, slots: int, generator: torch.Generator) -> Pairs:
        return self.pairs(self.sample_rows(slots, generator))

    def sample_rows(self, slots: int, generator: torch.Generator) -> np.ndarray:
        import torch

        rng = np.random.default_rng(int(torch.randint(2**62, (), generator=generator)))
        return np.sort(rng.choice(self.rows, min(slots, len(self.rows)), replace=False))

    def pairs(self, rows: np.ndarray) -> Pairs:
        import torch

        from models.fitted import Pairs
        from models.pooling import unit

        keys = torch.from_numpy(np.array(self.features[rows])).to(self._device).float()
        values = torch.from_numpy(self.labels[self._label_rows[rows]] @ self._embeddings)
        return Pairs(keys, unit(values).to(self._device))

    def names_of(self, row: int) -> list[str]:
        return [self.names[label] for label in self.labels[[row]].indices]
