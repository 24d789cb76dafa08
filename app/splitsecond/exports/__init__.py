"""Replies and conversations as files. Long exports are made in pieces, so replies keep going."""
