"""The group-wise contrastive loss of Cai et al. (2020)."""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid


def groupwise_loss(gain: Tensor, weights: Tensor) -> Tensor:
    """-log(1/2 + s (σ(D) - 1/2)), for a gain D in log-probability over the reference and a weight s in [-1, 1]."""
    return -torch.logaddexp(((1 + weights) / 2).log() + logsigmoid(gain), ((1 - weights) / 2).log() + logsigmoid(-gain))
