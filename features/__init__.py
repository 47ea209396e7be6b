"""Files to vectors: decoding, backbones, shards and the cache."""

from features.cache import FeatureCache

__all__ = ["FeatureCache"]
