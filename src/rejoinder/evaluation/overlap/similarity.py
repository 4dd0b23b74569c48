"""Likeness of two texts by their words' vectors, each given as [words, size]."""

import numpy as np


def cosine(first: np.ndarray, second: np.ndarray) -> float:
    """Not a number where either is zero."""
    lengths = np.linalg.norm(first) * np.linalg.norm(second)
    return float(first @ second / lengths) if lengths else np.nan


def extrema(vectors: np.ndarray) -> np.ndarray:
    """For each dimension the value of largest magnitude, the earliest on a tie."""
    return vectors[np.abs(vectors).argmax(0), np.arange(vectors.shape[1])]


def greedy(first: np.ndarray, second: np.ndarray, floor: float = -1.0) -> tuple[float, float]:
    """In each direction, the mean over words of the best cosine with a word of the other text."""
    ours, theirs = (v / np.linalg.norm(v, axis=1, keepdims=True).clip(min=1e-12) for v in (first, second))
    cosines = (ours @ theirs.T).clip(min=floor)
    return float(cosines.max(1).mean()), float(cosines.max(0).mean())
