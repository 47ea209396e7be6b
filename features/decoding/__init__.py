"""Files to pixels, in worker processes."""
