"""A page's socket, and the views that keep that page in step with the server."""
