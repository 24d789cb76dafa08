"""Replies and conversations as files. Long ones are made in pieces, between which replies flow."""
