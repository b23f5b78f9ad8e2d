"""Hugging Face Transformers, on torch."""
