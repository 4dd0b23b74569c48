"""Scoring replies under many shifts of an encoder's memory, with its keys and values computed only once.

Adding a vector to every row of the memory leaves attention weights as they are, and adds a constant to the result.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from rejoinder.model.backbones.seq2seq import Seq2SeqBackbone
from rejoinder.model.padded import Padded, as_attention_mask

_TOKENS_AT_ONCE = 1024  # few enough for their logits to stay in the processor's cache
_TOKENS_AT_ONCE_ON_GPU = 65_536


def nll_per_shift(backbone: Seq2SeqBackbone, replies: Padded, memory: Tensor, mask: Tensor, shifts: Tensor) -> Tensor:
    """[replies, shifts]. The backbone must not drop anything out."""
    if backbone.network.config.model_type != "bart":
        return torch.stack([backbone.nll(replies, memory + shift, mask) for shift in shifts], dim=1)
    most = _TOKENS_AT_ONCE if memory.is_cpu else _TOKENS_AT_ONCE_ON_GPU
    scores = []
    for rows in torch.arange(len(memory), device=memory.device).split(
        max(most // len(shifts) // replies.ids.shape[1], 1)
    ):
        copies = rows.repeat_interleave(len(shifts))
        with _shifted(backbone.network.get_decoder(), memory[rows], mask[rows], shifts):
            unused = memory[copies, :1], mask[copies, :1]
            scores.append(backbone.nll(replies.select(copies), *unused).view(len(rows), -1))
    return torch.cat(scores)


@contextmanager
def _shifted(decoder: Any, memory: Tensor, mask: Tensor, shifts: Tensor) -> Iterator[None]:
    """Make BART's cross-attention take all of a reply's copies as one long row of queries."""
    padding = as_attention_mask(mask)

    def join(_attention: nn.Module, states: tuple[Tensor], options: dict[str, Any]) -> tuple[Any, Any]:
        queries = states[0].reshape(len(memory), -1, memory.shape[-1])
        return (queries,), options | {"key_value_states": memory, "attention_mask": padding}

    def part(attention: Any, _states: object, output: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        constants = _without_bias(attention.out_proj, _without_bias(attention.v_proj, shifts))
        return (output[0].unflatten(1, (len(shifts), -1)) + constants[:, None]).flatten(0, 1), *output[1:]

    with ExitStack() as hooks:
        for layer in decoder.layers:
            hooks.enter_context(layer.encoder_attn.register_forward_pre_hook(join, with_kwargs=True))
            hooks.enter_context(layer.encoder_attn.register_forward_hook(part))
        yield


def _without_bias(layer: nn.Module, vectors: Tensor) -> Tensor:
    """By calling the layer, since it may carry an adapter beside its own weight."""
    return layer(vectors) - layer(torch.zeros_like(vectors[:1]))
