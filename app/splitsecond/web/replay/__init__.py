"""The replay page. It shows recordings frozen at an instant, or plays them with a scrubber."""
