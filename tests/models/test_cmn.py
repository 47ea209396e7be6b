"""The batched CMN against Eq. 2 to 10 of the paper, written out one video at a time."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from models.compound_memory import EMPTY, CompoundMemory, global_label
from models.episodic import Episodes
from pipeline.evaluation.evaluator import embed_clips, to_episodes
from pipeline.evaluation.sampling import draw
from tests.planted import DIM, accuracy, make_part, noisy, salient, trainer, untrained


def descriptors(model, clip):  # Eq. 2
    frames, h = torch.from_numpy(clip), model.components
    a = [torch.softmax(p @ h.T / math.sqrt(DIM), 0) for p in frames]
    return torch.stack([sum(a[i][j] * (p - h[j]) for i, p in enumerate(frames)) for j in range(len(h))])


class PlainMemory(CompoundMemory):
    """Also counts its evictions."""

    def __init__(self, model, size, noise=lambda: 0):
        super().__init__(size, torch.cat(list(model.blocks), 1), model.bias, len(model.blocks), noise)
        self.evictions = 0

    def write(self, q, y):
        is_full, blends = EMPTY not in self.V, bool((self.V != EMPTY).any()) and self.predict(q) == y
        self.evictions += is_full and not blends
        return super().write(q, int(y))


def scrambled(**settings):
    model, generator = untrained("cmn", **settings), torch.Generator().manual_seed(1)
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn(parameter.shape, generator=generator)
    return model


@given(
    seed=st.integers(0, 999),
    shot=st.integers(1, 4),
    slots=st.sampled_from([3, 6, 512]),
    m=st.integers(1, 4),
    uses_tables=st.booleans(),
)
def test_batched_memory_equals_the_equations(seed, shot, slots, m, uses_tables):
    model, part = scrambled(slots=slots, descriptors=m, age_noise=3), make_part(noisy, seed, 6, 6)
    drawn = draw(part.sizes, 4, shot, 3, np.random.default_rng(seed))
    episodes, bank = to_episodes(drawn, "cpu"), embed_clips(model, part, "cpu", 10_000 * uses_tables)
    with torch.no_grad():
        memory, _ = model.remember(bank, episodes.support, episodes.support_labels)
        predictions = model.score(bank, episodes).argmax(-1)
    for e, support in enumerate(drawn.support):
        generator, size = torch.Generator().manual_seed(0), memory.size
        noises = iter([0] * size + [3 * torch.rand(3, size, generator=generator)[e] for _ in support])
        plain = PlainMemory(model, size, noises.__next__)
        for video, label in zip(support, drawn.support_labels, strict=True):
            plain.write(descriptors(model, part.clips[video]), label)
        q = descriptors(model, part.clips[drawn.query[e, 0]])
        assert predictions[e, 0] == plain.predict(q)
        assert (memory.values[e].tolist(), memory.evictions[e]) == (plain.V.tolist(), plain.evictions)
        for slot in plain.nearest(plain.normalize(q)):
            members = memory.slot_of[e] == slot
            videos = episodes.support[e, members]
            key = (memory.weights[e, members, :, None] * bank.take("parts", videos)).sum((0, 1))
            torch.testing.assert_close(key, plain.A[slot], atol=1e-5, rtol=0)
            torch.testing.assert_close(bank.take("raw", videos).sum(0), plain.C[slot], atol=1e-4, rtol=0)
            assert memory.ages[e, slot] == plain.U[slot]


@pytest.mark.parametrize("slots", [7, 512])
@pytest.mark.parametrize("negatives", ["episode", "memory"])
def test_loss_and_gradients_equal_the_equations(slots, negatives):
    model, part = scrambled(slots=slots, age_noise=0, negatives=negatives).train(), make_part(noisy, 0, 6, 6)
    drawn = draw(part.sizes, 3, 2, 4, np.random.default_rng(0), queries=3)
    frames, mask = part.batch(range(len(part)), "cpu")
    loss = model.loss(frames, mask, to_episodes(drawn, "cpu"), torch.from_numpy(drawn.answers))

    plain, losses = PlainMemory(model, slots), []
    for turn, label in enumerate(drawn.support_labels):
        for index, video in enumerate(drawn.support[:, turn]):
            plain.write(descriptors(model, part.clips[video]), global_label(label, index, 3))
    for (index, number), video in np.ndenumerate(drawn.query):
        q, y = descriptors(model, part.clips[video]), global_label(drawn.answers[index, number], index, 3)
        rivals = range(12) if negatives == "memory" else range(3 * index, 3 * index + 3)
        losses.append(plain.ranking_loss(q, y, model.settings.margin, rivals))
    expected = sum(losses) / drawn.query.size

    assert model.evictions == plain.evictions
    assert (plain.evictions > 0) == any(not loss.requires_grad for loss in losses) == (slots == 7)
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(value, list(model.parameters())) for value in (loss, expected))
    )


def test_uneven_supports_are_scored():
    model, part = scrambled(), make_part(noisy, 0, 3, 4)
    episodes = Episodes(
        torch.tensor([[0, 1, 2, 4, 8, 9]]), torch.tensor([0, 0, 0, 1, 2, 2]), torch.tensor([[4]])
    )
    scores = model.score(embed_clips(model, part, "cpu"), episodes)
    assert scores[0, 0, 1].item() == pytest.approx(1, abs=1e-5)


def test_training_finds_the_salient_frames_of_unseen_classes(tmp_path):
    model, history = trainer(
        "cmn",
        salient,
        tmp_path,
        steps=200,
        patience=10,
        learning_rate=0.01,
        train_shot=1,
        batch_episodes=8,
        validation_episodes=300,
    ).run(DIM)
    unseen = make_part(salient, 3)
    assert history["chosen_step"] > 0
    assert accuracy(model, unseen) >= accuracy(untrained("nearest-pretrain"), unseen) + 10
    assert accuracy(model, unseen) >= accuracy(untrained("cmn"), unseen) + 10
