"""The command line. Each command has a module with its flags and its work."""
