"""The booth's screens, and the gate that keeps visitors to them."""
