"""The fine-tuning recipe of Zhu and Yang 2018, section 5.3. Every frame has its video's label."""

import math
import time
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from tqdm import tqdm

from features.backbones.networks import load_network
from features.decoding.messages import Request
from features.decoding.pool import DecodePool
from features.errors import UserError
from features.manifest import Entry
from features.shards import Extracted
from pipeline.evaluation import checkpoints

if TYPE_CHECKING:
    from pipeline.experiments.finetuning import FineTuneBackbone

GROUP_VIDEOS = 128  # decoded together, so that their frames can be shuffled among batches
MICRO_BATCH = 32  # gradients add up over these, which bounds memory
FRAMES_AT_A_RATE = 10  # trained on for each video when the cache has --fps
DROP_EVERY, MOMENTUM = 10, 0.9


class BackboneTrainer:
    def __init__(self, job: "FineTuneBackbone") -> None:
        self.job, self.schedule, self.device = job, job.whole.schedule, job.space.start_torch()
        self.recipe = replace(
            job.start, frames=job.start.frames or FRAMES_AT_A_RATE, fps=None, decoder="pyav"
        )
        self.network, _ = load_network(job.start.backbone, job.start_weights)
        self.classes = {label: n for n, label in enumerate(sorted({entry.label for entry in job.entries}))}
        with checkpoints.seeded(0):
            self.model = nn.Sequential(self.network, nn.Linear(2048, len(self.classes)))
        self.model.to(self.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.optimizer = torch.optim.SGD(self.model.parameters(), self.schedule.learning_rate, MOMENTUM)
        self.groups = math.ceil(len(job.entries) / GROUP_VIDEOS)  # in an epoch
        self.checkpoint = job.path.with_suffix(".checkpoint")
        self.position = 0  # groups finished
        if self.checkpoint.exists():
            tensors, record = checkpoints.load_tensors(self.checkpoint)
            checkpoints.restore_training(self.model, self.optimizer, tensors)
            self.position = record["position"]
        self.pool = DecodePool(job.space.cores, job.space.machine.timeout)

    def train(self) -> None:
        total, saved_at = self.schedule.epochs * self.groups, time.monotonic()
        name = f"Fine-tuning ({self.recipe.describe()})"
        for position in tqdm(range(self.position, total), name, total, initial=self.position, unit="group"):
            self._train_group(*divmod(position, self.groups))
            if time.monotonic() - saved_at >= self.job.space.machine.checkpoint_seconds:
                state = checkpoints.training_state(self.model, self.optimizer)
                checkpoints.save_tensors(self.checkpoint, state, position=position + 1)
                saved_at = time.monotonic()
        self.pool.close()
        checkpoints.save_tensors(self.job.path, self.network.body.state_dict(), schedule=self.schedule)
        self.checkpoint.unlink(missing_ok=True)

    def seconds_left(self) -> float:
        """From timing a few videos and one small batch."""
        sample = self.job.entries[:: max(1, len(self.job.entries) // 4)][: 4 * self.job.space.cores]
        self._decode(sample, 0)  # starts the workers
        start = time.monotonic()
        frames, labels = self._decode(sample, 0)
        decoding = (time.monotonic() - start) / len(frames)
        self.pool.close()
        for _ in range(2):  # the first warms up
            start = time.monotonic()
            self._accumulate(frames[:MICRO_BATCH], labels[:MICRO_BATCH], 1)
        learning = (time.monotonic() - start) / len(frames[:MICRO_BATCH])
        to_train = len(self.job.entries) * (self.schedule.epochs - self.position / self.groups)
        to_extract = sum(entry.part in ("val", "test") for entry in self.job.whole.dataset.manifest.entries)
        return self.recipe.frames * (
            to_train * (decoding + learning) + to_extract * (decoding + learning / 4)
        )

    def _train_group(self, epoch: int, group: int) -> None:
        order = np.random.default_rng(epoch).permutation(len(self.job.entries))
        frames, labels = self._decode(
            [self.job.entries[n] for n in np.array_split(order, self.groups)[group]], epoch
        )
        self.optimizer.param_groups[0]["lr"] = self.schedule.learning_rate * 0.1 ** (epoch // DROP_EVERY)
        shuffled = np.random.default_rng([epoch, group]).permutation(len(frames))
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
        files, recipe = self.job.whole.dataset.files, replace(self.recipe, view=epoch + 1)
        assert files
        clips = self.pool.map(
            Request(
                files.by_fingerprint[e.fingerprint].path,
                recipe,
                self.network.preprocessing,
                int(e.fingerprint, 16),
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
