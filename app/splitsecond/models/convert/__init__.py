"""Converting Llama and Idefics3 safetensors to GGUF, a tensor at a time and without PyTorch."""
