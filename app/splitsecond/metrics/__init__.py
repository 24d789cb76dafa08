"""The figures that timelines give, as docs/figures.md defines them. Nothing here reads a clock."""
