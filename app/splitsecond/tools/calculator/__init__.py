"""The calculator reads arithmetic as people write it, and never runs it as code."""
