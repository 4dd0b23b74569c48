"""Turning dialogues into a model folder."""
