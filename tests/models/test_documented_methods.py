"""The methods that docs/extending.md shows, run as written."""

import re

import torch

from pipeline.evaluation import checkpoints
from pipeline.evaluation.sources import ROOT
from pipeline.evaluation.specs import Catalogue, model_name
from pipeline.evaluation.trainer import Trainer
from tests.planted import DIM, accuracy, make_part, noisy, nuisance, untrained


def documented(name, folder):
    text = (ROOT / "docs/extending.md").read_text()
    (folder / name).write_text(re.search(rf"`{name}`[^`]*```python\n(.*?)```", text, re.S)[1])
    return Catalogue((str(folder / name),)).spec(model_name(name))


def test_the_plain_method_classifies(tmp_path):
    spec = documented("max_pool.py", tmp_path)
    method = checkpoints.build(spec.method.target, DIM, spec.settings, 0, "cpu")
    assert accuracy(method, make_part(noisy, 3), shot=5) > 50


def test_the_trained_method_learns_at_its_defaults_and_loads_with_its_file(tmp_path):
    spec, parts = (
        documented("channel_weights.py", tmp_path),
        (make_part(nuisance, 1, 64), make_part(nuisance, 2)),
    )
    method, history = Trainer(spec, *parts, 0, "cpu", tmp_path / "checkpoint", 1e9).run(DIM)
    unseen = make_part(nuisance, 3)
    assert spec.method.title == "Channel weights" and "centring" in history["chosen"]
    assert accuracy(method, unseen) > accuracy(untrained("nearest-pretrain"), unseen) + 30

    record = checkpoints.model_record(spec, method)
    checkpoints.save_tensors(tmp_path / checkpoints.MODEL_FILE, method.state_dict(), **record)
    loaded = checkpoints.load_model(tmp_path, file=tmp_path / "channel_weights.py")
    assert torch.equal(*(model.embed(*unseen.batch([0, 1], "cpu")) for model in (loaded, method)))
