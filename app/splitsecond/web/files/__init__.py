"""Routes for files that are uploaded or downloaded."""
