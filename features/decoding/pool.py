"""Worker processes that can be killed one at a time, so that a bad file costs only itself.

They are plain subprocesses: a forked decord hangs, and multiprocessing's spawn would re-run the
user's script.
"""

import os
import queue
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection

import numpy as np

from features.decoding.messages import Chunk, Finished, Request
from features.errors import UserError
from features.shards import Extracted, Failure

WORKER_COMMAND = [sys.executable, "-P", "-m", "features.decoding.worker"]
IDLE_SECONDS = 15
Submit = Callable[[np.ndarray], Future[np.ndarray]]
Outcomes = Sequence[Extracted | Failure]  # one for each stream


class WorkerLostError(Exception):
    pass


class Worker:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, requests: Sequence[Request], timeout: float) -> Iterator[Chunk | Finished | Failure]:
        if self._process is None or self._process.poll() is not None:
            self._start()
        self._load_networks(requests)
        try:
            while self._connection.poll(timeout):
                reply = self._connection.recv()
                yield reply
                if not isinstance(reply, Chunk):
                    return
            reason = f"timed out after {timeout:g} s (see --timeout)"
        except EOFError, OSError:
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
            self._process = subprocess.Popen(
                [*WORKER_COMMAND, str(theirs.fileno()), str(os.getpid())],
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

    def _load_networks(self, requests: Sequence[Request]) -> None:
        """A failure here is no fault of the clip's, and would meet every other clip too."""
        try:
            self._connection.send(requests)
            problem = self._connection.recv()
        except EOFError, OSError:
            problem = "it was killed. If memory is short, lower --cores"
        if problem:
            raise UserError(f"A decoding process could not load its network: {problem}.")


class DecodePool:
    """Gives features for a request that names a network or has a `Submit`, and pixels for any other."""

    def __init__(self, size: int, timeout: float) -> None:
        self.size, self.timeout = size, timeout
        self._workers = [Worker() for _ in range(size)]
        self._idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(size)
        self._closed = False

    def map(self, requests: Iterable[Request]) -> Iterator[Extracted | Failure]:
        """For a single stream."""
        return (outcomes[0] for outcomes in self.map_streams(([request] for request in requests), [None]))

    def map_streams(
        self, clips: Iterable[Sequence[Request]], submits: Sequence[Submit | None]
    ) -> Iterator[Outcomes]:
        """Decode each clip once for all its streams. That starts at once, before an outcome is asked for."""
        return self._outcomes(self._threads.map(partial(self._read, submits=submits), clips))

    def close(self) -> None:
        self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.kill()

    def _outcomes(self, reads: Iterator[Callable[[], Outcomes]]) -> Iterator[Outcomes]:
        try:
            for pending in reads:
                yield pending()
        except Exception, KeyboardInterrupt:
            self.close()
            raise

    def _read(self, requests: Sequence[Request], submits: Sequence[Submit | None]) -> Callable[[], Outcomes]:
        worker = self._idle.get()
        try:
            return self._collect(worker, requests, submits)
        except WorkerLostError as lost:
            failure = Failure(str(lost), permanent=False)
        finally:
            self._idle.put(worker)
        recipe = requests[0].recipe
        if len(requests) == 1 and (recipe.decoder, recipe.media) == ("decord", "video") and not self._closed:
            return self._read([replace(requests[0], recipe=replace(recipe, decoder="pyav"))], submits)
        return lambda: [failure] * len(requests)

    def _collect(
        self, worker: Worker, requests: Sequence[Request], submits: Sequence[Submit | None]
    ) -> Callable[[], Outcomes]:
        chunks: list[list[tuple[np.ndarray | Future[np.ndarray], list[float]]]] = [[] for _ in requests]
        for reply in worker.ask(requests, self.timeout):
            if isinstance(reply, Chunk):
                if reply.start == 0:
                    chunks[reply.stream].clear()
                submit, is_run = submits[reply.stream], requests[reply.stream].preprocessing.run
                values = submit(reply.values[None] if is_run else reply.values) if submit else reply.values
                chunks[reply.stream].append((values, reply.times))

        def finish(stream: int) -> Extracted | Failure:
            if isinstance(reply, Failure):
                return reply
            assert isinstance(reply, Finished)
            arrays = [value.result() if isinstance(value, Future) else value for value, _ in chunks[stream]]
            times = np.concatenate([times for _, times in chunks[stream]])
            return Extracted(
                np.concatenate(arrays), times, reply.thumbnails[stream], reply.decoder, reply.note
            )

        return lambda: [finish(stream) for stream in range(len(requests))]


_resting: dict[int, tuple[DecodePool, threading.Timer]] = {}  # by process: a fork must not use its parent's


@contextmanager
def warm_pool(size: int, timeout: float) -> Iterator[DecodePool]:
    """A pool that outlives the block a while, so that the next shard or data set finds networks loaded."""
    pool, timer = _resting.pop(os.getpid(), (None, None))
    if pool and timer:
        timer.cancel()
        if (pool.size, pool.timeout) != (size, timeout):
            pool.close()
            pool = None
    pool = pool or DecodePool(size, timeout)
    try:
        yield pool
    except BaseException:
        pool.close()
        raise
    close_warm_pool()  # another thread may have left one meanwhile
    timer = threading.Timer(IDLE_SECONDS, close_warm_pool)
    timer.daemon = True
    _resting[os.getpid()] = pool, timer
    timer.start()


def close_warm_pool() -> None:
    if resting := _resting.pop(os.getpid(), None):
        resting[1].cancel()
        resting[0].close()
