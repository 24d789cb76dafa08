"""Child processes: starting one, being one, and the lines of JSON that pass between."""
