"""A browser chat for local language models that shows where each reply's time goes."""
