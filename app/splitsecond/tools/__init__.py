"""What a model may call: the built-in tools, and those of MCP servers."""
