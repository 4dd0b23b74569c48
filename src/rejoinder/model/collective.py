"""Adding a tensor up over all processes, in a way that gradients can pass through."""

from typing import Any

import torch
from torch import Tensor, distributed


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(_context: Any, own: Tensor) -> Tensor:
        distributed.all_reduce(total := own.clone(memory_format=torch.contiguous_format))
        return total

    @staticmethod
    def backward(_context: Any, *gradients: Tensor) -> Tensor:
        return summed(gradients[0])


def summed(own: Tensor) -> Tensor:
    return _Sum.apply(own)
