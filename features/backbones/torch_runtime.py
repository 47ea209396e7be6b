"""The runtime for a GPU, and for a network that has no ONNX export.

Decoding workers fill a queue, and one thread drains it in large batches.
"""

import math
import queue
import threading
from concurrent.futures import Future
from itertools import groupby

import numpy as np
import torch

from features.backbones.networks import Network

BATCH_FRAMES = 128
QUEUED_CHUNKS = 64
Queued = tuple[np.ndarray, Future[np.ndarray]]


class BatchedNetwork:
    def __init__(self, network: Network, device: str, precision: str) -> None:
        self._device = torch.device(device)
        self._network = network.to(self._device, torch.float16 if precision == "fp16" else torch.float32)
        if not network.preprocessing.run:
            self._network.to(memory_format=torch.channels_last)
        self._batch_frames = 1 if self._device.type == "cpu" else BATCH_FRAMES
        self._queue: queue.Queue[Queued | None] = queue.Queue(QUEUED_CHUNKS)
        threading.Thread(target=self._drain, daemon=True).start()

    def submit(self, pixels: np.ndarray) -> Future[np.ndarray]:
        future: Future[np.ndarray] = Future()
        self._queue.put((pixels, future))
        return future

    def close(self) -> None:
        """Let the thread, and with it the network's memory, go. Call it once every result is in."""
        self._queue.put(None)

    def _drain(self) -> None:
        batch: list[Queued] = []
        while item := self._queue.get():
            batch.append(item)
            if self._queue.empty() or sum(_frames(pixels) for pixels, _ in batch) >= self._batch_frames:
                for _, alike in groupby(batch, key=lambda item: item[0].shape[1:]):
                    self._answer(list(alike))
                batch = []

    def _answer(self, batch: list[Queued]) -> None:
        try:
            vectors = self._embed([pixels for pixels, _ in batch])
        except Exception as error:
            for _, future in batch:
                future.set_exception(error)
        else:
            for (_, future), rows in zip(batch, vectors, strict=True):
                future.set_result(rows.numpy())

    @torch.inference_mode()
    def _embed(self, chunks: list[np.ndarray]) -> tuple[torch.Tensor, ...]:
        pixels = torch.from_numpy(np.concatenate(chunks)).to(self._device)
        return self._network(pixels).float().cpu().split([_frames(chunk) for chunk in chunks])


def _frames(pixels: np.ndarray) -> int:
    return math.prod(pixels.shape[:-3])
