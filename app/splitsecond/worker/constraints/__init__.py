"""Holding a reply to a schema, a grammar, a regex or a tool call, with llguidance."""
