"""Crowds, faults and bad input against real servers on loopback: `python -m benchmarks.stress`."""
