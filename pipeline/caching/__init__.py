"""Stage 1: from a collection to cached features."""
