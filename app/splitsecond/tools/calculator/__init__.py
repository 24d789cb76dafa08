"""Arithmetic as people write it. Nothing that is typed is run as code."""
