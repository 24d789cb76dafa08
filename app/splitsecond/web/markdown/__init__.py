"""A reply's Markdown as HTML, whole or while it grows. HTML in the text stays text."""
