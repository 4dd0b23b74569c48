"""Running a classifier over many texts."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from rejoinder.model.padded import Padded

_AT_ONCE = 16


@torch.inference_mode()
def score_all(texts: Sequence[list[int]], score: Callable[[Padded], Tensor], device: torch.device) -> list[float]:
    """Texts of similar length go together, and a repeated one is scored once."""
    distinct = sorted(set(map(tuple, texts)), key=lambda text: (len(text), text))
    parts = (Padded.of(distinct[start : start + _AT_ONCE], device) for start in range(0, len(distinct), _AT_ONCE))
    scores = dict(zip(distinct, (value for part in parts for value in score(part).tolist()), strict=True))
    return [scores[tuple(text)] for text in texts]
