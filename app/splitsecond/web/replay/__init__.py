"""Recordings on a page: frozen at an instant, or under a scrubber."""
