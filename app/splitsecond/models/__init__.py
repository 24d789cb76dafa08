"""Finding, downloading and converting models, from a name to a complete GGUF file."""
