"""The inference process. It imports nothing of the web side, and is never imported by it."""
