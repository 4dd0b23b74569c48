"""Running a classifier over many texts."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from rejoinder.model.padded import Padded

_BATCH_SIZE = 16


@torch.inference_mode()
def score_all(texts: Sequence[list[int]], score: Callable[[Padded], Tensor], device: torch.device) -> list[float]:
    """Texts of similar length go together, and a repeated one is scored once."""
    distinct = sorted(set(map(tuple, texts)), key=lambda text: (len(text), text))
    scores: dict[tuple[int, ...], float] = {}
    for start in range(0, len(distinct), _BATCH_SIZE):
        batch = distinct[start : start + _BATCH_SIZE]
        scores.update(zip(batch, score(Padded.of(batch, device)).tolist(), strict=True))
    return [scores[tuple(text)] for text in texts]
