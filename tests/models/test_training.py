"""The trainer and its files: groups, damage and resuming."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
import torch

from features.errors import DamagedError, UserError
from pipeline.evaluation import checkpoints
from pipeline.evaluation.trainer import Trainer
from tests.planted import DIM, make_part, noisy, nuisance, spec_of, trainer

SHORT = {"steps": 4, "validate_every": 2, "validation_episodes": 20, "batch_episodes": 2}


def test_no_flipped_byte_or_cut_goes_unnoticed(tmp_path):
    path, tensors = tmp_path / "model.safetensors", {"w": torch.rand(3, 2), "n": torch.tensor(7)}
    checkpoints.save_tensors(path, tensors, name="cmn", rate=0.25)
    whole = path.read_bytes()
    flipped = [whole[:n] + bytes([whole[n] ^ 1]) + whole[n + 1 :] for n in range(len(whole))]
    for content in [*flipped, whole[:-1], b""]:
        path.write_bytes(content)
        with suppress(DamagedError):
            loaded, record = checkpoints.load_tensors(path)
            assert (record["name"], record["rate"]) == ("cmn", 0.25)
            torch.testing.assert_close(loaded, tensors, atol=0, rtol=0)
    path.write_bytes(whole)
    torch.testing.assert_close(checkpoints.load_tensors(path)[0], tensors)


def test_a_folder_that_is_no_model_is_not_called_damaged(tmp_path):
    with pytest.raises(UserError, match="not the folder of a trained model"):
        checkpoints.load_model(tmp_path / "absent")


@pytest.mark.parametrize("is_damaged", [False, True])
def test_training_ends_alike_after_a_stop_whatever_became_of_its_checkpoint(tmp_path, is_damaged):
    whole, history = trainer("cmn", nuisance, tmp_path / "whole", **SHORT).run(DIM)
    trainer("cmn", nuisance, tmp_path, **SHORT | {"steps": 2}).run(DIM)
    if is_damaged:
        content = bytearray((tmp_path / "checkpoint.safetensors").read_bytes())
        content[-5000] ^= 0x40
        (tmp_path / "checkpoint.safetensors").write_bytes(content)
    resumed, resumed_history = trainer("cmn", nuisance, tmp_path, **SHORT).run(DIM)
    assert resumed_history["curve"] == history["curve"]
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=0, rtol=0)


def test_features_that_know_only_their_group_teach_nothing_and_validate_at_chance(tmp_path):
    def by_group(seed):
        clips, rng = make_part(noisy, seed, classes=40, each=24), np.random.default_rng(seed)
        sources = rng.standard_normal((len(clips) // 3, 1, 256)).astype(np.float32).repeat(3, 0)
        return replace(clips, clips=list(sources), groups=[str(n // 3) for n in range(len(clips))])

    def first_point(*parts):
        spec = spec_of("plain-cmn", steps=1, validation_episodes=1000)
        start, after = Trainer(spec, *parts, 0, "cpu", tmp_path / "none", 1e9).run(256)[1]["curve"]
        return start["accuracy"], after["loss"]

    parts = by_group(1), by_group(2)
    accuracy, loss = first_point(*parts)
    leaky_accuracy, leaky_loss = first_point(*(replace(part, groups=[]) for part in parts))
    assert accuracy == pytest.approx(20, abs=4) and leaky_accuracy > 32
    assert loss > leaky_loss + 0.05
