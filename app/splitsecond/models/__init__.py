"""From the name of a model to a complete GGUF file: find, download, convert."""
