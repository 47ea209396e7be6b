"""A decoding process: `python -m features.decoding.worker SOCKET PARENT`.

It answers a request that names a network with features, and any other with pixels.
"""

import os
import sys
import time
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection

import av
import numpy as np

from features import thumbnails
from features.backbones.onnx_runtime import Embed, open_session
from features.backbones.openvino_runtime import COMPILED_SUFFIX, open_compiled
from features.decoding.clips import Crop, read_crops
from features.decoding.messages import Chunk, Finished, Request
from features.errors import UnreadableError
from features.fingerprints import stamp
from features.processes import exit_after
from features.shards import Failure

CHUNK_FRAMES = 32


def serve(connection: Connection) -> None:
    connection.send("")
    sessions: dict[str, Embed] = {}
    while True:
        requests = connection.recv()
        try:
            embeds = _open_networks(requests, sessions)
        except Exception as error:
            connection.send(f"{type(error).__name__}: {error}")
            continue
        connection.send("")  # the clip's time limit starts here
        try:
            for reply in _replies(requests, embeds):
                connection.send(reply)
        except Exception as error:
            connection.send(_failure(error))


def _open_networks(requests: Sequence[Request], sessions: dict[str, Embed]) -> list[Embed | None]:
    """`sessions` keeps those of the latest clip that needed any."""
    keys = [f"{request.network} {stamp(request.network)}" if request.network else "" for request in requests]
    if any(key and key not in sessions for key in keys):
        for key in sessions.keys() - keys:
            del sessions[key]
    for key, request in zip(keys, requests, strict=True):
        if request.network and key not in sessions:
            opens = open_compiled if request.network.suffix == COMPILED_SUFFIX else open_session
            sessions[key] = opens(request.network)
    return [sessions[key] if key else None for key in keys]


def _replies(requests: Sequence[Request], embeds: Sequence[Embed | None]) -> Iterator[Chunk | Finished]:
    batches: list[list[Crop]] = [[] for _ in requests]
    tiles: list[list[np.ndarray]] = [[] for _ in requests]
    for crop in read_crops(requests):
        batch, wants = batches[crop.stream], requests[crop.stream].preprocessing
        if crop.number == 0:
            batch.clear()
            tiles[crop.stream].clear()
        batch.append(crop)
        if crop.thumbnail is not None:
            tiles[crop.stream].append(crop.thumbnail)
        size = wants.run_length(crop.total) if wants.run else CHUNK_FRAMES
        if len(batch) == size or crop.number == crop.total - 1:
            values = np.stack([item.pixels for item in batch])
            if embed := embeds[crop.stream]:
                values = embed(values[None] if wants.run else values)
            yield Chunk(crop.stream, batch[0].number, values, [item.time for item in batch])
            batch.clear()
    yield Finished([thumbnails.encode(strip) if strip else b"" for strip in tiles], crop.decoder, crop.note)


def _failure(error: Exception) -> Failure:
    if isinstance(error, UnreadableError):
        return Failure(str(error), permanent=True)
    if isinstance(error, av.InvalidDataError | av.EOFError):
        return Failure(f"not a readable video (damaged, or its index is missing): {error.strerror}", True)
    return Failure(f"{type(error).__name__}: {getattr(error, 'strerror', None) or error}", permanent=False)


def _wait_until_orphaned(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.1)


def main() -> None:
    socket, parent = sys.argv[1:]
    exit_after(lambda: _wait_until_orphaned(int(parent)))
    # Decoders chatter about files they read correctly; real failures go back as replies.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    try:
        serve(Connection(int(socket)))
    except EOFError, ConnectionError:
        return


if __name__ == "__main__":
    main()
