"""The batched CMN against Eq. 2 to 10 of the paper, written out one video at a time."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from models.cmn import HEAD_START
from models.compound_memory import EMPTY, CompoundMemory, global_label
from models.episodic import Episodes
from pipeline.evaluation.evaluator import embed_clips, to_episodes
from pipeline.evaluation.sampling import draw
from tests.planted import DIM, accuracy, cutaway, make_part, noisy, salient, trainer, untrained


def descriptors(model, clip):  # Eq. 2
    frames, h = model.standardize(torch.from_numpy(clip)), model.components
    origin, head_start = (
        (frames.mean(0), HEAD_START * model.settings.contrast) if model.settings.relative else (0, 0)
    )
    logits = [
        (p - origin) @ h.T / math.sqrt(DIM) * model.settings.sharpness + head_start * torch.eye(len(h))[0]
        for p in frames
    ]
    a = [torch.softmax(row, 0) for row in logits]
    return torch.stack([sum(a[i][j] * (p - h[j]) for i, p in enumerate(frames)) for j in range(len(h))])


class PlainMemory(CompoundMemory):
    """Also counts its evictions."""

    def __init__(self, model, size, noise=lambda: 0):
        m = model.settings.descriptors
        weight = model.blocks.project(torch.eye(DIM)[:, None].expand(-1, m, -1)).permute(2, 1, 0).flatten(1)
        super().__init__(size, weight, model.bias, m, noise)
        self.evictions = 0

    def write(self, q, y):
        is_full, blends = EMPTY not in self.V, bool((self.V != EMPTY).any()) and self.predict(q) == y
        self.evictions += is_full and not blends
        return super().write(q, int(y))


def scrambled(**settings):
    model, generator = untrained("cmn", sharpness=5, contrast=1, **settings), torch.Generator().manual_seed(1)
    model.observe(make_part(noisy, 0, 6, 6).batches("cpu"))
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn(parameter.shape, generator=generator)
    return model


@given(
    seed=st.integers(0, 999),
    shot=st.integers(1, 4),
    slots=st.sampled_from([3, 6, 512]),
    m=st.integers(1, 4),
    uses_tables=st.booleans(),
    form=st.sampled_from([{}, {"rank": 0, "relative": False, "standardize": False}]),
)
def test_batched_memory_equals_the_equations(seed, shot, slots, m, uses_tables, form):
    model, part = scrambled(slots=slots, descriptors=m, age_noise=3, **form), make_part(noisy, seed, 6, 6)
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


def test_default_training_finds_the_few_frames_that_matter(tmp_path):
    model, history = trainer("cmn", salient, tmp_path, steps=40, validation_episodes=300).run(DIM)
    unseen = make_part(salient, 3)
    assert history["chosen_step"] == 40
    assert accuracy(model, unseen) >= accuracy(untrained("nearest-pretrain"), unseen) + 5


def test_default_descriptors_tell_a_cutaway_from_the_subject(tmp_path):
    (cmn, _), (plain, _) = (
        trainer(name, cutaway, tmp_path, steps=0, validation_episodes=300).run(DIM)
        for name in ("cmn", "plain-cmn")
    )
    unseen = make_part(cutaway, 3)
    first = cmn.attention(*unseen.batch(range(len(unseen)), "cpu"))[..., 0]
    assert first[:, :7].mean() > 1.5 * first[:, 7:].mean()
    assert cmn.diagnose(unseen.batches("cpu"))["attention"] > 0.2
    assert accuracy(cmn, unseen) > accuracy(plain, unseen) + 3


def test_the_measure_of_attention_runs_from_uniform_to_one_descriptor_a_frame():
    clips = make_part(noisy, 0)
    for contrast, expected in ((1e-6, 0), (1e4, 1)):
        measured = untrained("cmn", contrast=contrast).diagnose(clips.batches("cpu"))["attention"]
        assert measured == pytest.approx(expected, abs=0.01)


def test_the_scale_of_the_features_changes_nothing():
    clips, keys = make_part(noisy, 0), []
    for scale in (1e-3, 1e3):
        model, batches = untrained("cmn"), [(scale * x, mask) for x, mask in clips.batches("cpu")]
        model.observe(batches)
        keys.append(model.embed(*batches[0])["key"])
    torch.testing.assert_close(*keys, atol=1e-3, rtol=0)
