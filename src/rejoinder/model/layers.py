"""The activation and the attention that several networks share."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel
from transformers.masking_utils import eager_mask

_SHORT_ATTENTION = "rejoinder_short"


def activation() -> nn.Module:
    """Return GELU by its tanh formula. On a CPU the exact one caches a kernel per shape, which grows to gigabytes."""
    return nn.GELU(approximate="tanh")


def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, dropout: float, scale: float | None) -> Tensor:
    """Attend over the short texts of the papers' systems. Return [rows, length, heads, head size].

    On a CPU this is always in fp32, since the backward pass in bf16 is six times slower at these lengths.
    """
    if query.is_cpu and torch.is_autocast_enabled("cpu"):
        with torch.autocast("cpu", enabled=False):
            return attend(query.float(), key.float(), value.float(), mask, dropout, scale)
    output = scaled_dot_product_attention(query, key, value, mask, dropout, scale=scale, enable_gqa=True)
    return output.transpose(1, 2).contiguous()


def use_short_attention(network: PreTrainedModel) -> None:
    """Make BART or BERT use `attend`, through transformers' registry. Other networks are left as they are."""
    if network.config.model_type in ("bart", "bert"):
        network.set_attn_implementation(_SHORT_ATTENTION)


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


AttentionInterface.register(_SHORT_ATTENTION, _attention)
AttentionMaskInterface.register(_SHORT_ATTENTION, eager_mask)
