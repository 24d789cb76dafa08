"""Replies that were made earlier, read back from their traces."""
