"""The speed and memory targets, measured: `uv run python -m benchmarks`."""
