"""A reply's events, folded into its state."""
