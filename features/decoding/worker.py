"""A decoding process: `python -m features.decoding.worker SOCKET PARENT [NETWORK.onnx]`.

With a network it answers with features, and without one with pixels.
"""

import os
import sys
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection

import av
import numpy as np

from features import thumbnails
from features.backbones.onnx_runtime import load_network
from features.decoding.clips import Crop, read_crops
from features.decoding.messages import Chunk, Finished, Request
from features.errors import UnreadableError
from features.processes import exit_with_parent
from features.shards import Failure

CHUNK_FRAMES = 32


def serve(connection: Connection, embed: Callable[[np.ndarray], np.ndarray]) -> None:
    connection.send("ready")
    while True:
        request = connection.recv()
        try:
            for reply in _replies(request, embed):
                connection.send(reply)
        except Exception as error:
            connection.send(_failure(error))


def _replies(request: Request, embed: Callable[[np.ndarray], np.ndarray]) -> Iterator[Chunk | Finished]:
    batch: list[Crop] = []
    tiles: list[np.ndarray] = []
    for crop in read_crops(request.path, request.recipe, request.preprocessing, request.seed):
        if crop.number == 0:
            batch, tiles = [], []
        batch.append(crop)
        if crop.number % thumbnails.stride(crop.total) == 0 and not request.recipe.backbone.flow:
            tiles.append(thumbnails.shrink(crop.pixels))
        if len(batch) == CHUNK_FRAMES or crop.number == crop.total - 1:
            values = embed(np.stack([item.pixels for item in batch]))
            yield Chunk(batch[0].number, values, [item.time for item in batch])
            batch = []
    yield Finished(thumbnails.encode(tiles) if tiles else b"", crop.decoder)


def _failure(error: Exception) -> Failure:
    if isinstance(error, UnreadableError):
        return Failure(str(error), permanent=True)
    if isinstance(error, av.InvalidDataError | av.EOFError):
        return Failure(f"not a readable video (damaged, or its index is missing): {error.strerror}", True)
    return Failure(f"{type(error).__name__}: {getattr(error, 'strerror', None) or error}", permanent=False)


def main() -> None:
    socket, parent, *network = sys.argv[1:]
    exit_with_parent(int(parent))
    embed = load_network(network[0]) if network else np.asarray
    # Decoders chatter about files they read correctly; real failures go back as replies.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    try:
        serve(Connection(int(socket)), embed)
    except (EOFError, ConnectionError):
        return


if __name__ == "__main__":
    main()
