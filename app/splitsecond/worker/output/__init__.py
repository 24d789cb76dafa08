"""Turning sampled tokens into events: text, logprobs, reasoning and tool calls."""
