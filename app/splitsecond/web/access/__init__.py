"""Who may use the server: which sites, which of this machine's accounts, and who signed in."""
