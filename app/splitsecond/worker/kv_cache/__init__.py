"""The KV cache: prefix caching, slots, and offloading to host memory and disk."""
