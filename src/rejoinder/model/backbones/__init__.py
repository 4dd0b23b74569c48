"""Thin wrappers around stock transformers models."""
