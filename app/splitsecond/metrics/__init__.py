"""Events in, figures out. Nothing here reads a clock. docs/figures.md has the definitions."""
