"""The model folder and its format version."""
