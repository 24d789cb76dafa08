"""The history on disk, in one SQLite file. docs/reference/history.md has its promises."""
