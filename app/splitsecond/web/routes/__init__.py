"""The addresses, in groups. Each has a `table`."""
