"""The GPU runtime: decoding workers fill a queue, and one thread drains it in large batches."""

import queue
import threading
from concurrent.futures import Future

import numpy as np
import torch

from features.backbones.networks import Network

BATCH_FRAMES = 128
QUEUED_CHUNKS = 64


class BatchedNetwork:
    def __init__(self, network: Network, device: str, precision: str) -> None:
        # TF32 is on by default for convolutions, and would quietly make fp32 inexact.
        torch.backends.cudnn.allow_tf32 = False
        self._device = torch.device(device)
        dtype = torch.float16 if precision == "fp16" else torch.float32
        self._network = network.to(self._device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._queue: queue.Queue[tuple[np.ndarray, Future[np.ndarray]]] = queue.Queue(QUEUED_CHUNKS)
        threading.Thread(target=self._drain, daemon=True).start()

    def submit(self, pixels: np.ndarray) -> Future[np.ndarray]:
        future: Future[np.ndarray] = Future()
        self._queue.put((pixels, future))
        return future

    def _drain(self) -> None:
        while True:
            batch = [self._queue.get()]
            while not self._queue.empty() and sum(len(pixels) for pixels, _ in batch) < BATCH_FRAMES:
                batch.append(self._queue.get())
            try:
                vectors = self._embed([pixels for pixels, _ in batch])
            except Exception as error:
                for _, future in batch:
                    future.set_exception(error)
            else:
                for (_, future), part in zip(batch, vectors, strict=True):
                    future.set_result(part.numpy())

    @torch.inference_mode()
    def _embed(self, chunks: list[np.ndarray]) -> tuple[torch.Tensor, ...]:
        pixels = torch.from_numpy(np.concatenate(chunks)).to(self._device)
        return self._network(pixels).float().cpu().split([len(chunk) for chunk in chunks])
