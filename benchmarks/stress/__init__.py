"""Stress tests of real servers on loopback. Run them with `python -m benchmarks.stress`."""
