"""What is asked of an engine, and what it answers with. Every other layer speaks in these."""
