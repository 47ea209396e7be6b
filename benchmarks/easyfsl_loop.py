"""The peer for evaluation: easyfsl's sampler, loader and ProtoNet on mean-pooled features.

python -m benchmarks.easyfsl_loop WORKDIR   scores 1 to 5 shots on the test classes
"""

import sys
from unittest.mock import patch

import torch
from easyfsl.datasets import FeaturesDataset
from easyfsl.methods import PrototypicalNetworks
from easyfsl.samplers import TaskSampler
from easyfsl.utils import evaluate
from torch.utils.data import DataLoader, Sampler

from features import FeatureCache
from pipeline.evaluation.clips import Clips

EPISODES, WAY = 20_000, 5


def load_test_clips(workdir: str) -> Clips:
    cache = FeatureCache.open(workdir)
    return Clips.load(cache, [entry for entry in cache.manifest.entries if entry.part == "test"])


def accuracy(clips: Clips, shot: int, episodes: int) -> float:
    means = torch.cat([frames.mean(1) for frames, _ in clips.batches("cpu")])
    dataset = FeaturesDataset(clips.classes.tolist(), means, clips.class_names)
    # easyfsl 1.5 passes an argument that torch's Sampler no longer takes.
    with patch.object(Sampler, "__init__", lambda *_, **__: None):
        sampler = TaskSampler(dataset, n_way=WAY, n_shot=shot, n_query=1, n_tasks=episodes)
    loader = DataLoader(dataset, batch_sampler=sampler, collate_fn=sampler.episodic_collate_fn)
    return evaluate(PrototypicalNetworks(), loader, device="cpu", use_tqdm=False)


if __name__ == "__main__":
    videos = load_test_clips(sys.argv[1])
    # Its episodes have a query for each class, so a fifth as many score as many queries as ours.
    print([accuracy(videos, shot, EPISODES // WAY) for shot in range(1, 6)])
