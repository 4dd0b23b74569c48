"""The non-linearity of our own layers."""

from torch import nn


def activation() -> nn.Module:
    """GELU by its tanh formula. On CPU the exact one caches a kernel per batch shape, which grows to gigabytes."""
    return nn.GELU(approximate="tanh")
