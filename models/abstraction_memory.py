"""Few-Shot Object Recognition from Machine-Labeled Web Images (Xu, Zhu and Yang 2017, Eq. 3 to 21).

From a random start this model stays near chance. So its slots start as the support examples,
and each controller starts as a small correction to plain content addressing.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.controller import Controller, glorot
from models.fitted import GradientMethod, GradientSettings, Pairs, Support, imprint
from models.pooling import unit
from models.registry import register
from models.settings import searched, setting

QUIET = 0.01  # gain of a controller's output at the start
PREDICTION_BATCH = 512


@dataclass(frozen=True)
class AbstractionSettings(GradientSettings):
    hidden: int = setting(1024, "Width of every LSTM, as in the paper.", ge=1, le=8192)
    slots: int = setting(500, "Of the abstraction memory (N2), as in the paper.", ge=1, le=65_536)
    slot_width: int = setting(512, "Of its keys and values, as in the paper.", ge=1, le=8192)
    reads: int = setting(5, "Controller steps (T), as in the paper.", ge=1, le=100)
    dropout: float = setting(0.5, "On LSTM inputs and outputs, as in the paper.", ge=0, lt=1)
    persistence: float = setting(0.05, "Share of each step's writes that the stored slots keep.", ge=0, le=1)
    class_share: float = searched(
        (0.6, 0.3, 0.9), "How far slots start from an example toward its class's mean."
    )
    sharpness: float = searched((20, 10, 40), "Scale of cosines in addressing the abstraction memory.")


class Readout(NamedTuple):  # Eq. 19
    keys: Tensor  # (steps, batch, key dim)
    values: Tensor  # (steps, batch, value dim)
    attention: Tensor  # (steps, batch, slots)


class Reader(nn.Module):
    """Eq. 13 to 19."""

    def __init__(self, key_dim: int, sharpness: float, settings: AbstractionSettings) -> None:
        super().__init__()
        self.steps, self.sharpness = settings.reads, sharpness
        self.controller = Controller(key_dim, settings.hidden, settings.dropout)
        self.to_query = glorot(settings.hidden, key_dim, QUIET)

    def forward(self, query: Tensor, memory: Pairs) -> Readout:
        size = query.shape[-1] ** 0.5  # between unit vectors and vectors of unit entries
        control = self.controller.begin()
        read, steps = query, []
        for _ in range(self.steps):
            output = control(size * read)  # Eq. 13; its state and `read` are Eq. 18
            scores = self.sharpness * F.linear(query + self.to_query(output) / size, memory.keys)  # Eq. 14
            attention = scores.softmax(-1)  # Eq. 15
            read = attention @ memory.keys  # Eq. 16
            steps.append((read, attention @ memory.values, attention))  # Eq. 17
        return Readout(*map(torch.stack, zip(*steps, strict=True)))


def write(slots: Tensor, weights: Tensor, erase: Tensor, add: Tensor) -> Tensor:
    """Eq. 20 and 21 for a batch at once; writers that together overfill a slot share it."""
    weights = weights / weights.sum(0).clamp_min(1)  # (batch, slots)
    return slots * (1 - weights.T @ erase) + weights.T @ add


class Writer(nn.Module):
    """Eq. 5: turns what was read outside into addresses, erase vectors and add vectors."""

    def __init__(self, label_dim: int, settings: AbstractionSettings) -> None:
        super().__init__()
        self.sharpness, width = settings.sharpness, settings.slot_width
        self.embed_label = glorot(label_dim, width)
        self.controller = Controller(3 * width, settings.hidden, settings.dropout)
        self.heads = glorot(settings.hidden, 5 * width, QUIET)

    def forward(self, query: Tensor, read_keys: Tensor, read_labels: Tensor, memory: Pairs) -> Pairs:
        size = query.shape[-1] ** 0.5
        labels = self.embed_label(read_labels)
        outputs = self.controller(size * torch.cat([query.expand_as(read_keys), read_keys, labels], -1))
        keys, values = memory
        for output, read_key, label in zip(self.heads(outputs), read_keys, labels, strict=True):
            shift, erase_key, add_key, erase_value, add_value = output.chunk(5, -1)
            weights = (self.sharpness * (query + shift / size) @ keys.T).softmax(-1)  # as Eq. 14 and 15
            erase_key, erase_value = (erase_key - 2).sigmoid(), (erase_value - 2).sigmoid()
            # What is added matches what is erased, which keeps slots bounded however often they are written.
            keys = write(keys, weights, erase_key, erase_key * (unit(query + read_key) + add_key / size))
            values = write(values, weights, erase_value, erase_value * (label + add_value / size))
        return Pairs(keys, values)


@register("abstraction-memory", "Abstraction memory", AbstractionSettings, kind="fitted", external="given")
@register(
    "abstraction-no-external",
    "Abstraction, no external memory",
    AbstractionSettings,
    kind="fitted",
    like="abstraction-memory",
)
@register(
    "abstraction-shuffled",
    "Abstraction, shuffled labels",
    AbstractionSettings,
    kind="fitted",
    external="shuffled",
    like="abstraction-memory",
)
class AbstractionMemory(GradientMethod):
    has_shortcut = False
    centre: Tensor
    basis: Tensor

    def build(self, n_way: int, label_dim: int) -> None:
        """Create the layers, to be fitted or to take a saved state."""
        settings, width = self.settings, self.settings.slot_width
        self.register_buffer("centre", torch.zeros(self.dim))
        self.register_buffer("basis", torch.zeros(self.dim, width))
        self.keys = nn.Parameter(torch.zeros(settings.slots, width))  # M_abs
        self.values = nn.Parameter(torch.zeros(settings.slots, width))
        self.reader = Reader(width, settings.sharpness, settings)
        self.classifier_lstm = Controller(2 * width, settings.hidden, settings.dropout)
        self.classifier = nn.Linear(settings.hidden + self.has_shortcut * self.dim, n_way)
        self.writer = Writer(label_dim, settings)
        self.external_reader = Reader(self.dim, settings.external_sharpness, settings)

    @torch.no_grad()
    def start(self, support: Support, generator: torch.Generator) -> None:
        features, external = support.features, support.external
        self.build(support.n_way, external.label_dim if external else 1)
        self.to(features.device).eval()
        self.centre = features.mean(0)
        others = external.sample(self.settings.external_slots, generator).keys if external else features[:0]
        self.basis = _principal_axes(features - self.centre, others - self.centre, self.settings.slot_width)
        keys = self._project(features)
        class_keys = unit(F.one_hot(support.labels).T.float() @ keys)[support.labels]
        self.keys.copy_(
            _starting_slots(keys.lerp(class_keys, self.settings.class_share), support, len(self.keys))
        )
        self.values.copy_(_starting_slots(class_keys, support, len(self.values)))
        imprint(
            self.classifier, self._summarize(features, Pairs(self.keys, self.values)), support, sharpness=8
        )

    def training_logits(self, features: Tensor, external: Pairs | None) -> Tensor:
        query = self._project(features)  # Eq. 3
        if external:
            readout = self._read_outside(features, external)  # Eq. 4
            read_keys, read_labels = self._project(readout.attention @ external.keys), readout.values
        else:
            read_keys = query.new_zeros(self.settings.reads, *query.shape)
            read_labels = read_keys[..., :1]
        written = self.writer(query, read_keys, read_labels, Pairs(self.keys.clone(), self.values.clone()))
        with torch.no_grad():  # inference has no external memory, so the writes must last
            self.keys.lerp_(written.keys, self.settings.persistence)
            self.values.lerp_(written.values, self.settings.persistence)
        return self.classifier(self._summarize(features, written))  # Eq. 7

    @torch.no_grad()
    def predict(self, queries: Tensor) -> Tensor:
        memory = Pairs(self.keys, self.values)
        return torch.cat(
            [self.classifier(self._summarize(part, memory)) for part in queries.split(PREDICTION_BATCH)]
        )

    @torch.no_grad()
    def external_attention(self, queries: Tensor, external: Pairs) -> Tensor:
        """(queries, slots): the weights of Figure 4."""
        return self._read_outside(queries, external).attention[-1]

    def _read_outside(self, features: Tensor, external: Pairs) -> Readout:
        return self.external_reader(
            external.centred(features), external._replace(keys=external.centred(external.keys))
        )

    def _project(self, features: Tensor) -> Tensor:
        return unit((features - self.centre) @ self.basis)

    def _summarize(self, features: Tensor, memory: Pairs) -> Tensor:
        """Section 3.3.4: the last state of an LSTM over what was read."""
        readout = self.reader(self._project(features), memory)  # Eq. 6
        size = self.settings.slot_width**0.5
        state = self.classifier_lstm(size * torch.cat([readout.keys, readout.values], -1))[-1]
        if not self.has_shortcut:
            return state
        return torch.cat([state, self.settings.hidden**0.5 * (features - self.centre)], -1)


@register(
    "abstraction-shortcut",
    "Abstraction, with shortcut",
    AbstractionSettings,
    kind="fitted",
    external="given",
    like="abstraction-memory",
)
class AbstractionMemoryWithShortcut(AbstractionMemory):
    """The classifier also sees the raw feature, as in the authors' code but not in their paper."""

    has_shortcut = True


def _principal_axes(support: Tensor, others: Tensor, count: int) -> Tensor:
    """(dim, count), led by the support set; the external sample fills what that leaves open."""
    rows = torch.cat([support, others * (0.1 * len(support) / max(1, len(others))) ** 0.5])
    energies, mixes = torch.linalg.eigh((rows @ rows.T).double())
    kept = (energies > 1e-6 * energies[-1]).nonzero()[-count:, 0]
    return F.pad(unit(mixes[:, kept].T.float() @ rows).T, (0, count - len(kept)))


def _starting_slots(keys: Tensor, support: Support, slots: int) -> Tensor:
    """Classes take slots in turn. Examples that outnumber their class's slots share them, averaged."""
    if slots < support.n_way:
        raise ValueError(f"{slots} slots cannot hold {support.n_way} classes")
    start = keys.new_zeros(slots, keys.shape[1])
    for label in range(support.n_way):
        own, members = start[label :: support.n_way], keys[support.labels == label]
        turns = torch.arange(max(len(own), len(members)), device=keys.device)
        own.index_add_(0, turns % len(own), members[turns % len(members)])
    return unit(start)
