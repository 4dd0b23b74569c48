"""Small parts that several networks share."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel
from transformers.masking_utils import eager_mask

# The non-linearity of our own layers.


def activation() -> nn.Module:
    """GELU by its tanh formula. On CPU the exact one caches a kernel per batch shape, which grows to gigabytes."""
    return nn.GELU(approximate="tanh")


# Attention for the papers' systems, whose texts are short.

_NAME = "rejoinder_short"


def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, dropout: float, scale: float | None) -> Tensor:
    """On the CPU always in fp32, since the backward pass in bf16 is six times slower at these lengths."""
    if query.is_cpu and torch.is_autocast_enabled("cpu"):
        with torch.autocast("cpu", enabled=False):
            return attend(query.float(), key.float(), value.float(), mask, dropout, scale)
    output = scaled_dot_product_attention(query, key, value, mask, dropout, scale=scale, enable_gqa=True)
    return output.transpose(1, 2).contiguous()


def use_short_attention(network: PreTrainedModel) -> None:
    """For BART and BERT, which take their attention from transformers' registry."""
    if network.config.model_type in ("bart", "bert"):
        network.set_attn_implementation(_NAME)


def _attention(
    _layer: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor,
    *,
    scaling: float | None = None,
    dropout: float = 0.0,
    **_: Any,
) -> tuple[Tensor, None]:
    return attend(query, key, value, mask, dropout, scaling), None


AttentionInterface.register(_NAME, _attention)
AttentionMaskInterface.register(_NAME, eager_mask)
