"""Telling when a suggestion would do harm."""
