"""Stage 2: from the cache to scores. Job files load no torch until they work."""
