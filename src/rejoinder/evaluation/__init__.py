"""Measuring replies, always beside what simple baselines achieve."""
