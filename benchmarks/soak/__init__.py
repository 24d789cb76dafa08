"""A day at the booth, in one browser tab: `python -m benchmarks.soak`."""
