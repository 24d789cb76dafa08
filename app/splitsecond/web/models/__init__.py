"""The model picker's routes."""
