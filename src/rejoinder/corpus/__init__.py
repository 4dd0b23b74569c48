"""Dialogues as text: reading, speakers, splitting and tokens."""
