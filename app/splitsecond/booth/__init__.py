"""The unattended demonstration. What visitors say stays in memory, for one visit."""
