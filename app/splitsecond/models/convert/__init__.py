"""Llama-architecture safetensors to GGUF, a tensor at a time and without PyTorch."""
