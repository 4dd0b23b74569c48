"""An encoder-decoder Transformer that reads one context and writes one reply.

The encoder's states are its `memory`, [rows, length, width], and `mask` tells their real positions from padding.
"""

import inspect
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear
from transformers import DynamicCache, EncoderDecoderCache, PreTrainedConfig, PreTrainedModel

from rejoinder.model.decoder import Decoder
from rejoinder.model.layers import use_short_attention
from rejoinder.model.padded import Padded, as_attention_mask

_TOKENS_AT_ONCE = 1024  # few enough for their logits to stay in the processor's cache
_TOKENS_AT_ONCE_ON_GPU = 65_536


class Seq2SeqBackbone(nn.Module):
    def __init__(self, network: PreTrainedModel) -> None:
        super().__init__()
        self.network = network
        use_short_attention(network)
        self.width: int = network.get_output_embeddings().in_features
        self.start: int = network.config.decoder_start_token_id
        self.opening = _opening_tokens(network.config)
        self.scale = self.width**-0.5 if _scales_outputs(network.config) else 1.0
        arguments = inspect.signature(network.get_decoder().forward).parameters
        self._cache_argument = "cache" if "cache" in arguments else "past_key_values"  # renamed after transformers 5.17

    def encode(self, texts: Padded) -> Tensor:
        return self.network.get_encoder()(input_ids=texts.ids, attention_mask=texts.attention_mask).last_hidden_state

    def embed(self, ids: Tensor) -> Tensor:
        return self.network.get_decoder().get_input_embeddings()(ids)

    def decode(self, inputs: Tensor, memory: Tensor, mask: Tensor, cache: EncoderDecoderCache | None = None) -> Tensor:
        """Map input embeddings to the decoder's states. Both are [rows, length, width]."""
        length = inputs.shape[1]
        cached = 0 if cache is None else cache.get_seq_length()
        causal_mask = torch.full((1, 1, length, cached + length), -torch.inf, device=inputs.device).triu(cached + 1)
        return self.network.get_decoder()(
            inputs_embeds=inputs,
            attention_mask=causal_mask,
            encoder_hidden_states=memory,
            encoder_attention_mask=as_attention_mask(mask),
            use_cache=cache is not None,
            **{self._cache_argument: cache},
        ).last_hidden_state

    def logits(self, states: Tensor) -> Tensor:
        head = self.network.get_output_embeddings()
        bias = self.network.final_logits_bias[0] if hasattr(self.network, "final_logits_bias") else head.bias
        return linear(states * self.scale, head.weight, bias)

    def inputs(self, replies: Padded) -> Tensor:
        """Return the embeddings that the decoder reads in order to predict these replies."""
        return self.embed(torch.cat([self.opening_ids(len(replies.ids)), replies.ids[:, :-1]], dim=1))

    def opening_ids(self, rows: int) -> Tensor:
        return torch.tensor(self.opening).to(self.network.device, non_blocking=True).expand(rows, -1)

    def nll(self, replies: Padded, memory: Tensor, mask: Tensor, inputs: Tensor | None = None) -> Tensor:
        """Return -log p(reply | memory) for each reply. `inputs` replaces the decoder's usual embeddings."""
        if inputs is None:
            inputs = self.inputs(replies)
        states = self.decode(inputs, memory, mask)
        return replies.nll(self.logits(states[:, len(self.opening) - 1 :]))


def _opening_tokens(config: PreTrainedConfig) -> list[int]:
    """Pretrained BART begins with its end token and then its start token, and stutters without the second."""
    start = config.decoder_start_token_id
    if start == config.eos_token_id and getattr(config, "bos_token_id", None) not in (None, start):
        return [start, config.bos_token_id]
    return [start]


def _scales_outputs(config: PreTrainedConfig) -> bool:
    """The first T5 models shrink their last states before the output layer."""
    return getattr(config, "scale_decoder_outputs", config.model_type == "t5" and config.tie_word_embeddings)


class Seq2SeqDecoder(Decoder):
    """Every row has a memory of its own. `shift`, [rows, width], is added to the embedding of its start token."""

    def __init__(self, backbone: Seq2SeqBackbone, memory: Tensor, mask: Tensor, shift: Tensor | None = None) -> None:
        self.backbone = backbone
        self.memory = memory
        self.mask = mask
        self.cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        start = backbone.embed(backbone.opening_ids(len(memory)))
        self.feed(start if shift is None else start + shift[:, None])

    def logits(self) -> Tensor:
        return self.backbone.logits(self.states)

    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        self.cache.reorder_cache(rows)
        self.memory = self.memory[rows]
        self.mask = self.mask[rows]
        self.feed(self.backbone.embed(tokens[:, None]))

    def feed(self, inputs: Tensor) -> None:
        self.states = self.backbone.decode(inputs, self.memory, self.mask, self.cache)[:, -1]


def nll_per_shift(backbone: Seq2SeqBackbone, replies: Padded, memory: Tensor, mask: Tensor, shifts: Tensor) -> Tensor:
    """Score each reply under each of `shifts`, [shifts, width], added to its memory. Return [replies, shifts].

    Adding a vector to every position of the memory leaves the attention weights as they are, and adds a constant to
    the result. So on BART the memory's keys and values are computed only once. Dropout must be off.
    """
    if backbone.network.config.model_type != "bart":
        return torch.stack([backbone.nll(replies, memory + shift, mask) for shift in shifts], dim=1)
    max_tokens = _TOKENS_AT_ONCE if memory.is_cpu else _TOKENS_AT_ONCE_ON_GPU
    replies_at_once = max(max_tokens // len(shifts) // replies.ids.shape[1], 1)
    parts = []
    for rows in torch.arange(len(memory), device=memory.device).split(replies_at_once):
        copies = rows.repeat_interleave(len(shifts))
        with _shifted_cross_attention(backbone.network.get_decoder(), memory[rows], mask[rows], shifts):
            # The hooks supply the real memory, so one position of it stands in here.
            nll = backbone.nll(replies.select(copies), memory[copies, :1], mask[copies, :1])
        parts.append(nll.view(len(rows), -1))
    return torch.cat(parts)


@contextmanager
def _shifted_cross_attention(decoder: Any, memory: Tensor, mask: Tensor, shifts: Tensor) -> Iterator[None]:
    """Make BART's cross-attention take all of a reply's copies as one long row of queries, then add their shifts."""
    padding = as_attention_mask(mask)

    def join_copies(_attention: nn.Module, states: tuple[Tensor], options: dict[str, Any]) -> tuple[Any, Any]:
        queries = states[0].reshape(len(memory), -1, memory.shape[-1])
        return (queries,), options | {"key_value_states": memory, "attention_mask": padding}

    def split_and_shift(attention: Any, _states: object, output: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        constants = _without_bias(attention.out_proj, _without_bias(attention.v_proj, shifts))
        shifted = output[0].unflatten(1, (len(shifts), -1)) + constants[:, None]
        return shifted.flatten(0, 1), *output[1:]

    with ExitStack() as hooks:
        for layer in decoder.layers:
            hooks.enter_context(layer.encoder_attn.register_forward_pre_hook(join_copies, with_kwargs=True))
            hooks.enter_context(layer.encoder_attn.register_forward_hook(split_and_shift))
        yield


def _without_bias(layer: nn.Module, vectors: Tensor) -> Tensor:
    """Apply a linear layer without its bias. The layer itself is called, since it may carry an adapter."""
    return layer(vectors) - layer(torch.zeros_like(vectors[:1]))
