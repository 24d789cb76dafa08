"""Structured output: llguidance holds a reply to a schema, grammar, regex or tool call."""
