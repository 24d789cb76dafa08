"""The panel that explains one reply, and the chart of a whole conversation."""
