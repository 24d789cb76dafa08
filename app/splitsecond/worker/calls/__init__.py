"""Tool calls: how a model is told of tools, and how it writes a call."""
