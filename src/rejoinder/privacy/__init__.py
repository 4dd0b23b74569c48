"""Keeping what is private out of a model, and what is invented out of its suggestions."""
