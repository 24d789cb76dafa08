"""The unattended demonstration. Visitors' messages stay in memory, and only for one visit."""
