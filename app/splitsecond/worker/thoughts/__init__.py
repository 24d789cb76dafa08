"""Reasoning as each family marks it. Outside the worker it is always a <think> block."""
