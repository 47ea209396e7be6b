"""Label new videos from a few examples."""
