"""The tools that a model may call: the built-in ones, and those of MCP servers."""
