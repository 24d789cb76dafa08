"""Access control. The guards check a request's site, its local account, and its token."""
