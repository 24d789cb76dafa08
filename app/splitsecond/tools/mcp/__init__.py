"""MCP servers. Only `session.py` and what it imports load the SDK, which is large."""
