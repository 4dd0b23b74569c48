"""Turning dialogues into a model folder. `train.py` has the steps in their order."""
