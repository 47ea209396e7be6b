"""Files to vectors: decoding, backbones, shards and the cache."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from features.cache import FeatureCache

__all__ = ["FeatureCache"]


def __getattr__(name: str) -> object:
    # Imported on demand, so that --help waits for neither NumPy nor HDF5.
    if name == "FeatureCache":
        from features.cache import FeatureCache

        return FeatureCache
    raise AttributeError(name)
