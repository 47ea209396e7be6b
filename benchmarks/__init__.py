"""Side-by-side timings; run them with `make bench`."""
