"""Speculative decoding, with drafts from n-gram lookup or from a draft model."""
