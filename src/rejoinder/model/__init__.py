"""The networks. Everything here sees tensors, never text or files."""
