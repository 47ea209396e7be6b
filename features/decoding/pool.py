"""Worker processes that can be killed one at a time, so that a bad file costs only itself.

They are plain subprocesses: a forked decord hangs, and multiprocessing's spawn would re-run the
user's script.
"""

import os
import queue
import socket
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

from features.decoding.messages import Chunk, Finished, Request
from features.errors import UserError
from features.shards import Extracted, Failure

WORKER_COMMAND = [sys.executable, "-P", "-m", "features.decoding.worker"]
Submit = Callable[[np.ndarray], Future[np.ndarray]]
Pending = Callable[[], Extracted | Failure]


class WorkerLostError(Exception):
    pass


class Worker:
    def __init__(self, network: Path | None) -> None:
        self._network = network
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, request: Request, timeout: float) -> Iterator[Chunk | Finished | Failure]:
        if self._process is None or self._process.poll() is not None:
            self._start()
        try:
            self._connection.send(request)
            while self._connection.poll(timeout):
                reply = self._connection.recv()
                yield reply
                if not isinstance(reply, Chunk):
                    return
            reason = f"timed out after {timeout:g} s (see --timeout)"
        except (EOFError, OSError):
            reason = "crashed its decoding process"
        self.kill()
        raise WorkerLostError(reason)

    def kill(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def _start(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            network = [str(self._network)] if self._network else []
            self._process = subprocess.Popen(
                [*WORKER_COMMAND, str(theirs.fileno()), str(os.getpid()), *network],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # Ctrl-C is for the parent, which then kills us
            )
        self._connection = Connection(ours.detach())
        try:
            self._connection.recv()
        except EOFError:
            said = self._process.communicate()[1].decode(errors="replace").strip().splitlines()
            raise UserError(f"A decoding process could not start: {said[-1] if said else 'killed'}") from None


class DecodePool:
    """Runs `network` in the workers, or hands their pixels to `submit`, or returns the pixels."""

    def __init__(
        self, size: int, timeout: float, network: Path | None = None, submit: Submit | None = None
    ) -> None:
        self._timeout, self._submit = timeout, submit
        self._workers = [Worker(network) for _ in range(size)]
        self._idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(size)
        self._closed = False

    def map(self, requests: Iterable[Request]) -> Iterator[Extracted | Failure]:
        """Decoding starts at once, before the first outcome is asked for."""
        return self._outcomes(self._threads.map(self._read, requests))

    def _outcomes(self, reads: Iterator[Pending]) -> Iterator[Extracted | Failure]:
        try:
            for pending in reads:
                yield pending()
        except (Exception, KeyboardInterrupt):
            self.close()
            raise

    def close(self) -> None:
        self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.kill()

    def _read(self, request: Request) -> Pending:
        worker = self._idle.get()
        try:
            return self._collect(worker, request)
        except WorkerLostError as lost:
            failure = Failure(str(lost), permanent=False)
        finally:
            self._idle.put(worker)
        if request.recipe.decoder == "decord" and request.recipe.media == "video" and not self._closed:
            return self._read(replace(request, recipe=replace(request.recipe, decoder="pyav")))
        return lambda: failure

    def _collect(self, worker: Worker, request: Request) -> Pending:
        values: list[np.ndarray | Future[np.ndarray]] = []
        times: list[float] = []
        for reply in worker.ask(request, self._timeout):
            if isinstance(reply, Chunk):
                if reply.start == 0:
                    values, times = [], []
                values.append(self._submit(reply.values) if self._submit else reply.values)
                times += reply.times

        def finish() -> Extracted | Failure:
            if isinstance(reply, Failure):
                return reply
            assert isinstance(reply, Finished)
            arrays = [value.result() if isinstance(value, Future) else value for value in values]
            return Extracted(np.concatenate(arrays), np.array(times), reply.thumbnails, reply.decoder)

        return finish
