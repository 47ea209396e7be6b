"""From what the user typed to the backbone that keys a cache."""

import os
from pathlib import Path

from features.catalogue import MOTION, stream_names
from features.errors import UserError
from features.fingerprints import fingerprint
from features.recipe import Backbone


def backbone_named(text: str, weights: Path | None = None, image_size: int | None = None) -> Backbone:
    names = stream_names(text)
    if weights:
        _check_weights(weights, [name for name in names if name != MOTION])
    streams = tuple(_stream(name, weights, image_size) for name in names)
    return streams[0] if len(streams) == 1 else Backbone("+".join(names), "", image_size, joins=streams)


def _stream(name: str, weights: Path | None, image_size: int | None) -> Backbone:
    if name == MOTION:
        from features.motion import VERSION  # OpenCV is slow to import

        return Backbone(name, version=VERSION)
    source = weights or (name if os.path.isabs(name) else None)
    if source == name and not os.path.isfile(os.path.join(name, "config.json")):
        raise UserError(f"--backbone {name} is not a model's folder: it has no config.json.")
    return Backbone(name, fingerprint(source) if source else "", image_size)


def _check_weights(weights: Path, networks: list[str]) -> None:
    if not weights.is_file():
        raise UserError(f"--weights {weights} is not a file.")
    if len(networks) != 1 or os.path.isabs(networks[0]):
        raise UserError("--weights needs a --backbone with exactly one network, and that not a folder.")
