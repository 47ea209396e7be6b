"""A batch of frames to a batch of vectors, whichever runtime runs it."""
