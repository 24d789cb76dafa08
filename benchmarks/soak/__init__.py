"""A soak test of a day at the booth, in one tab. Run it with `python -m benchmarks.soak`."""
