"""What is kept of prompts: in the engine, parked in memory, and on disk."""
