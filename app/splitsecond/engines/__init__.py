"""Implementations of `protocol.Engine`."""
