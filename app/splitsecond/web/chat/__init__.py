"""The chat page: its routes, its socket and the views that keep it up to date."""
