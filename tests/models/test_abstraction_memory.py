"""Reading and writing against Eq. 9 to 21, and what the external memory leaves behind."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from models.abstraction_memory import AbstractionSettings, Reader, write
from models.fitted import Pairs, Support
from models.pooling import unit
from pipeline.evaluation import checkpoints
from tests.planted import DIM, untrained

SMALL = {"hidden": 32, "slot_width": DIM, "slots": 20, "reads": 3, "external_slots": 100}


@dataclass
class Pool:
    keys: torch.Tensor
    values: torch.Tensor

    @property
    def label_dim(self):
        return self.values.shape[1]

    def sample(self, slots, generator):
        rows = torch.randperm(len(self.keys), generator=generator)[:slots]
        return Pairs(self.keys[rows], self.values[rows])


def planted_task(seed, way=10):
    """One rough example of each class. Only the external memory has seen the classes clearly."""
    generator = torch.Generator().manual_seed(seed)
    centres = torch.randn(way, DIM, generator=generator)

    def examples(each, noise):
        labels = torch.arange(way).repeat(each)
        return unit(centres[labels] + noise * torch.randn(len(labels), DIM, generator=generator)), labels

    keys, kinds = examples(30, 0.2)
    return Support(*examples(1, 1.2), Pool(keys, F.one_hot(kinds).float())), *examples(50, 1.2)


def fitted(name, support, **settings):
    method = untrained(name, **settings)
    with checkpoints.seeded(0):
        method.fit(support, torch.Generator().manual_seed(0))
    return method


@torch.no_grad()
def test_reading_follows_the_equations():
    with checkpoints.seeded(0):
        reader = Reader(DIM, 4.0, AbstractionSettings(**SMALL)).eval()
        torch.nn.init.normal_(reader.to_query.weight)
        queries, memory = unit(torch.randn(2, DIM)), Pairs(unit(torch.randn(7, DIM)), torch.randn(7, 5))
    readout, lstm = reader(queries, memory), reader.controller
    for number, query in enumerate(queries):
        h, c, z_key = torch.zeros(32), torch.zeros(32), query
        for t in range(3):
            affine = lstm.from_input.weight @ (DIM**0.5 * z_key) + lstm.from_state.weight @ h
            i, f, o, g = F.layer_norm(affine.view(4, 32), (32,)) + lstm.gate_norm.bias.view(4, 32)  # Eq. 9
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()  # Eq. 10
            h = o.sigmoid() * F.layer_norm(c, (32,)).tanh()  # Eq. 11
            q = 4 * (query + reader.to_query.weight @ h / DIM**0.5)  # Eq. 13
            a = torch.stack([q @ key for key in memory.keys]).softmax(0)  # Eq. 14, 15
            z_key, z_value = (
                sum(w * slot for w, slot in zip(a, part, strict=True)) for part in memory
            )  # Eq. 16, 17
            torch.testing.assert_close(
                [part[t, number] for part in readout], [z_key, z_value, a], atol=1e-4, rtol=0
            )


@given(seed=st.integers(0, 999), writers=st.integers(2, 20))
def test_writing_follows_the_equations_and_a_batch_stays_bounded(seed, writers):
    generator = torch.Generator().manual_seed(seed)
    slots, erase, target = (torch.rand(n, 4, generator=generator) for n in (6, writers, writers))
    weights = (5 * torch.rand(writers, 6, generator=generator)).softmax(1)
    expected = [
        m * (1 - w * erase[0]) + w * target[0] for m, w in zip(slots, weights[0], strict=True)
    ]  # Eq. 20
    torch.testing.assert_close(write(slots, weights[:1], erase[:1], target[:1]), torch.stack(expected))
    written = write(slots, weights, erase, erase * target)
    assert written.min() >= 0 and written.max() <= 1


def test_what_was_written_in_training_is_there_at_inference():
    gains = []
    for seed in range(2):
        support, queries, answers = planted_task(seed)
        alone = Support(support.features, support.labels)
        runs = [(support, 0.05), (alone, 0.05), (support, 0)]
        methods = [fitted("abstraction-memory", task, persistence=kept, **SMALL) for task, kept in runs]
        right = [100 * (method.predict(queries).argmax(1) == answers).float().mean() for method in methods]
        gains.append([right[0] - right[1], right[0] - right[2]])
    over_no_memory, over_forgetting = np.mean(gains, 0)
    assert over_no_memory >= 5
    assert over_forgetting >= 5


def test_a_saved_model_predicts_alone_and_alike(tmp_path):
    support, queries, _ = planted_task(0)
    method = fitted("abstraction-memory", support, steps=5, **SMALL)
    about = {"name": "abstraction-memory", "dim": DIM, "settings": method.settings}
    checkpoints.save_tensors(
        tmp_path / "model.safetensors", method.state_dict(), layers={"n_way": 10, "label_dim": 10}, **about
    )
    loaded = checkpoints.load_model(tmp_path)
    assert torch.equal(loaded.predict(queries), method.predict(queries))


def test_only_the_shortcut_lets_the_classifier_see_past_the_memory():
    support, queries, _ = planted_task(0)
    for name, sees_features in (("abstraction-memory", False), ("abstraction-shortcut", True)):
        method = fitted(name, support, steps=1, **SMALL)
        method.keys.data[:], method.values.data[:] = method.keys[0].clone(), method.values[0].clone()
        assert (method.predict(queries).std(0).max() > 0.01) == sees_features


def test_key_value_memory_learns_from_the_labels_it_reads():
    support, queries, answers = planted_task(1)
    scores = [
        fitted("kv-memnn", support, steps=n, learning_rate=0.01, external_slots=100).predict(queries)
        for n in (0, 100)
    ]
    before, after = (100 * (score.argmax(-1) == answers).float().mean(1) for score in scores)
    assert len(after) == 20 and after.std() > 0
    assert after.mean() >= before.mean() + 5
