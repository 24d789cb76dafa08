"""Benchmarks of the speed and memory targets. Run them with `uv run python -m benchmarks`."""
