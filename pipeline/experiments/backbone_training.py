"""The fine-tuning recipe of Zhu and Yang 2018, section 5.3. Every frame has its video's label."""

import math
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from tqdm import tqdm

from features.backbones.networks import load_network
from features.decoding.messages import Request
from features.decoding.pool import DecodePool
from features.errors import DamagedError, UserError
from features.manifest import Entry
from features.recipe import Recipe
from features.shards import Extracted
from pipeline.caching.dataset import Dataset
from pipeline.evaluation import checkpoints
from pipeline.experiments.settings import Schedule

CHUNK_VIDEOS = 128  # decoded together, so that their frames can be shuffled among batches
MICRO_BATCH = 32  # gradients add up over these, which bounds memory
FRAMES_AT_A_RATE = 10  # trained on for each video when the cache has --fps
DROP_EVERY, MOMENTUM = 10, 0.9


class BackboneTrainer:
    def __init__(
        self, dataset: Dataset, entries: list[Entry], start: Recipe, schedule: Schedule, path: Path
    ) -> None:
        """Trains the network of `start` on some entries of `dataset`, and saves its weights at `path`."""
        self.dataset, self.entries, self.schedule, self.path = dataset, entries, schedule, path
        self.space, self.device = dataset.space, dataset.space.start_torch()
        weights = Path(dataset.manifest.origin["weights"]) if start.backbone.weights else None
        self.recipe = replace(start, frames=start.frames or FRAMES_AT_A_RATE, fps=None, decoder="pyav")
        self.network, _ = load_network(start.backbone, weights)
        self.classes = {label: n for n, label in enumerate(sorted({entry.label for entry in entries}))}
        with checkpoints.seeded(0):
            self.model = nn.Sequential(self.network, nn.Linear(2048, len(self.classes)))
        self.model.to(self.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.optimizer = torch.optim.SGD(self.model.parameters(), self.schedule.learning_rate, MOMENTUM)
        self.chunks = math.ceil(len(entries) / CHUNK_VIDEOS)  # in an epoch
        self.checkpoint = path.with_suffix(".checkpoint")
        self.position = 0  # chunks finished
        with suppress(DamagedError):  # there is none, or none to trust
            tensors, record = checkpoints.load_tensors(self.checkpoint)
            checkpoints.restore_training(self.model, self.optimizer, tensors)
            self.position = record["position"]
        self.pool = DecodePool(self.space.cores, self.space.machine.timeout)

    def train(self) -> None:
        total, saved_at = self.schedule.epochs * self.chunks, time.monotonic()
        name = f"Fine-tuning ({self.recipe.describe()})"
        for position in tqdm(range(self.position, total), name, total, initial=self.position, unit="chunk"):
            self._train_chunk(*divmod(position, self.chunks))
            if time.monotonic() - saved_at >= self.space.machine.checkpoint_seconds:
                state = checkpoints.training_state(self.model, self.optimizer)
                checkpoints.save_tensors(self.checkpoint, state, position=position + 1)
                saved_at = time.monotonic()
        self.pool.close()
        checkpoints.save_tensors(self.path, self.network.body.state_dict(), schedule=self.schedule)
        self.checkpoint.unlink(missing_ok=True)

    def seconds_left(self) -> float:
        """From timing a few videos and one small batch."""
        sample = self.entries[:: max(1, len(self.entries) // 4)][: 4 * self.space.cores]
        self._decode(sample, 0)  # starts the workers
        start = time.monotonic()
        frames, labels = self._decode(sample, 0)
        decoding = (time.monotonic() - start) / len(frames)
        self.pool.close()
        for _ in range(2):  # the first warms up
            start = time.monotonic()
            self._accumulate(frames[:MICRO_BATCH], labels[:MICRO_BATCH], 1)
        learning = (time.monotonic() - start) / len(frames[:MICRO_BATCH])
        to_train = len(self.entries) * (self.schedule.epochs - self.position / self.chunks)
        to_extract = sum(entry.part in ("val", "test") for entry in self.dataset.manifest.entries)
        return self.recipe.frames * (
            to_train * (decoding + learning) + to_extract * (decoding + learning / 4)
        )

    def _train_chunk(self, epoch: int, chunk: int) -> None:
        order = np.random.default_rng(epoch).permutation(len(self.entries))
        frames, labels = self._decode(
            [self.entries[n] for n in np.array_split(order, self.chunks)[chunk]], epoch
        )
        self.optimizer.param_groups[0]["lr"] = self.schedule.learning_rate * 0.1 ** (epoch // DROP_EVERY)
        shuffled = np.random.default_rng([epoch, chunk]).permutation(len(frames))
        for batch in np.array_split(shuffled, max(1, round(len(frames) / self.schedule.batch_size))):
            self.optimizer.zero_grad()
            for micro in np.array_split(batch, math.ceil(len(batch) / MICRO_BATCH)):
                self._accumulate([frames[n] for n in micro], [labels[n] for n in micro], len(batch))
            self.optimizer.step()

    def _accumulate(self, frames: list[np.ndarray], labels: list[int], batch_size: int) -> None:
        logits = self.model(torch.from_numpy(np.stack(frames)).to(self.device))
        loss = F.cross_entropy(logits, torch.tensor(labels, device=self.device), reduction="sum") / batch_size
        loss.backward()
        if not math.isfinite(loss.item()):
            raise UserError("Fine-tuning diverged. Lower --learning-rate.")

    def _decode(self, entries: list[Entry], epoch: int) -> tuple[list[np.ndarray], list[int]]:
        """Each epoch has its own random crop of each video. Unreadable videos are left out."""
        files, recipe = self.dataset.files, replace(self.recipe, view=epoch + 1)
        assert files
        clips = self.pool.map(
            Request(
                files.by_fingerprint[e.fingerprint].path,
                recipe,
                self.network.preprocessing,
                int(e.fingerprint, 16),
                span=files.by_fingerprint[e.fingerprint].span,
            )
            for e in entries
        )
        readable = [
            (clip, entry) for clip, entry in zip(clips, entries, strict=True) if isinstance(clip, Extracted)
        ]
        if not readable:
            raise UserError(
                f"None of {len(entries)} training videos, such as {entries[0].id}, can be read now."
            )
        frames = [frame for clip, _ in readable for frame in clip.values]
        return frames, [self.classes[entry.label] for clip, entry in readable for _ in clip.values]
