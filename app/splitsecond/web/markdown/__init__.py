"""The renderer of a reply's Markdown, whole or as it streams. HTML in the text stays text."""
