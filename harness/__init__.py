"""Drives the real product from outside, for the tests and the benchmark alike."""

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
