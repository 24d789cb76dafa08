"""Conversations and their turns, whoever is watching them."""
