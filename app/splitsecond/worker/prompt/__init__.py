"""Turning a request into prompt tokens: chat templates, images and tokenising."""
