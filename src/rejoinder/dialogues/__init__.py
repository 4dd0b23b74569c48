"""Conversations in memory: their turns, speakers and customers, their split and their tokens."""
