"""Child processes: starting them, the JSON lines between processes, and the sandbox."""
