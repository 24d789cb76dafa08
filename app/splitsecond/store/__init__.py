"""The history on disk: one SQLite file in the data folder. docs/history.md has its promises."""
