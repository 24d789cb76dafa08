"""Drivers that use the real product from outside, for both the tests and the benchmarks."""

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
