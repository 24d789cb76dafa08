"""Speculation: guessing a reply's next tokens, so that one step can check several."""
