"""The recent requests, kept in memory, and why each missed the prefix cache."""
