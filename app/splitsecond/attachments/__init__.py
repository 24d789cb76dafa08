"""Attached files, read as text or pictures for the model. The server keeps none of them."""
