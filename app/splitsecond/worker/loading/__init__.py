"""Checking that a model fits in memory, and loading it."""
