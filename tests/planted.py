"""Features with known structure, and short ways to train and score on them."""

import numpy as np

from pipeline.evaluation.checkpoints import build
from pipeline.evaluation.clips import Clips
from pipeline.evaluation.evaluator import embed_clips, is_correct
from pipeline.evaluation.sampling import draw
from pipeline.evaluation.specs import Catalogue
from pipeline.evaluation.trainer import Trainer

DIM = 32


def make_part(clip, seed, classes=10, each=12):
    """`clip(rng, centre)` makes one video of the class with that centre."""
    rng = np.random.default_rng(seed)
    centres = rng.standard_normal((classes, DIM))
    labels = [f"{seed}-{number}" for number in range(classes) for _ in range(each)]
    clips = [clip(rng, centre).astype(np.float32) for centre in centres for _ in range(each)]
    return Clips([f"{label}/{number}" for number, label in enumerate(labels)], labels, clips)


def noisy(rng, centre):
    return (
        0.5 + centre + 1.5 * rng.standard_normal(DIM) + 0.5 * rng.standard_normal((rng.integers(1, 8), DIM))
    )


def nuisance(rng, centre):
    """Half of the channels say nothing of the class, loudly."""
    video = np.concatenate([centre[: DIM // 2], 3 * rng.standard_normal(DIM - DIM // 2)])
    return video + 0.3 * rng.standard_normal((4, DIM))


def salient(rng, centre):
    """Two frames show the class. The rest show something else in the same channels; channel 0 marks them."""
    frames = np.tile(rng.standard_normal(DIM), (rng.integers(6, 11), 1))
    frames[:, 0] = -4
    frames[rng.choice(len(frames), 2, replace=False)] = [4, *centre[1:]]
    return frames + 0.2 * rng.standard_normal(frames.shape)


def cutaway(rng, centre):
    """The last three frames of ten show something unrelated."""
    subject = centre + 1.2 * rng.standard_normal(DIM)
    shots = np.repeat([subject, 1.6 * rng.standard_normal(DIM)], [7, 3], 0)
    return 1 + shots + 0.1 * rng.standard_normal(shots.shape)


def spec_of(name, **settings):
    return Catalogue().spec(name, **settings)


def untrained(name, dim=DIM, **settings):
    spec = spec_of(name, **settings)
    return build(spec.method.target, dim, spec.settings, 0, "cpu")


def trainer(name, clip, folder, **settings):
    parts = make_part(clip, 1, classes=64), make_part(clip, 2)
    return Trainer(spec_of(name, **settings), *parts, 0, "cpu", folder / "checkpoint.safetensors", 0)


def accuracy(method, part, shot=1, way=5, episodes=1500):
    drawn = draw(part.sizes, way, shot, episodes, np.random.default_rng(0))
    return 100 * is_correct(method, embed_clips(method, part, "cpu", episodes), drawn, "cpu").mean()
