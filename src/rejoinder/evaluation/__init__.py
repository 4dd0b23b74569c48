"""Measuring replies, always beside what simple tricks achieve."""
