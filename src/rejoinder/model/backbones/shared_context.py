"""Attention that lets many replies share one copy of their context's keys and values.

It is plugged into stock models through transformers' `AttentionInterface`; the cache travels as a keyword argument.
"""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

ATTENTION = "rejoinder_shared_context"


class SharedContext:
    """Keys and values per layer: once for each context, and for each row those of its own reply so far."""

    def __init__(self, context_mask: Tensor) -> None:
        self.padding = torch.where(context_mask, 0.0, -torch.inf)[:, None, None, :]
        self.context: dict[nn.Module, tuple[Tensor, Tensor]] = {}
        self.own: dict[nn.Module, tuple[Tensor, Tensor]] = {}

    def begin(self, owners: Tensor) -> None:
        self.own = {}
        self._place(owners)

    def keep(self, rows: Tensor) -> None:
        self.own = {layer: (keys[rows], values[rows]) for layer, (keys, values) in self.own.items()}
        self._place(self.owners[rows])

    def _place(self, owners: Tensor) -> None:
        """Give each row a slot among the rows of its context."""
        self.owners = owners
        self.slots = torch.arange(len(owners), device=owners.device) - torch.searchsorted(owners, owners)
        self.slot_count = int(self.slots.max()) + 1

    def attend(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """One new token per row. `query` is [rows, heads, 1, size], already scaled."""
        if layer in self.own:
            key, value = (torch.cat(pair, dim=2) for pair in zip(self.own[layer], (key, value), strict=True))
        self.own[layer] = key, value
        context_keys, context_values = self.context[layer]
        grouped = query.reshape(len(query), key.shape[1], -1, query.shape[-1])  # heads that share a key head
        on_context = self._times(grouped, context_keys.mT) + self.padding[self.owners]
        weights = torch.cat([on_context, grouped @ key.mT], dim=-1).softmax(-1)
        on_context, on_own = weights.split([context_keys.shape[2], key.shape[2]], dim=-1)
        return (self._times(on_context, context_values) + on_own @ value).reshape(len(query), 1, query.shape[1], -1)

    def _times(self, per_row: Tensor, per_context: Tensor) -> Tensor:
        """Multiply each row by its context's matrices without copying those."""
        grid = per_row.new_zeros(*per_context.shape[:2], self.slot_count, *per_row.shape[2:])
        grid[self.owners, :, self.slots] = per_row
        product = (grid.flatten(2, 3) @ per_context).unflatten(2, (self.slot_count, -1))
        return product[self.owners, :, self.slots]


def _attention(
    layer: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _mask: Tensor | None,
    scaling: float | None = None,
    dropout: float = 0.0,
    shared: SharedContext | None = None,
    visible: Tensor | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    if shared is not None:
        if layer in shared.context:
            return shared.attend(layer, query * (scaling or query.shape[-1] ** -0.5), key, value), None
        shared.context[layer] = key.contiguous(), value.contiguous()
    # Padding is on the right, where causal attention never looks, so it needs no mask.
    # Masked rows are short, and for those the fused kernel is several times slower on a CPU.
    with nullcontext() if visible is None else sdpa_kernel(SDPBackend.MATH):
        output = scaled_dot_product_attention(
            query, key, value, visible, dropout_p=dropout, is_causal=visible is None, scale=scaling, enable_gqa=True
        )
    return output.transpose(1, 2).contiguous(), None


AttentionInterface.register(ATTENTION, _attention)
