"""Conversations, their turns and their running replies, apart from any page that shows them."""
