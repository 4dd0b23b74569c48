"""An encoder-decoder Transformer that reads one context and writes one reply."""

import inspect
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear
from transformers import DynamicCache, EncoderDecoderCache, PreTrainedConfig, PreTrainedModel

from rejoinder.model.base import Decoder
from rejoinder.model.layers import use_short_attention
from rejoinder.model.padded import Padded, as_attention_mask


class Seq2SeqBackbone(nn.Module):
    def __init__(self, network: PreTrainedModel) -> None:
        super().__init__()
        self.network = network
        use_short_attention(network)
        self.width: int = network.get_output_embeddings().in_features
        self.start: int = network.config.decoder_start_token_id
        # Pretrained BART begins with its end token and then its start token, and stutters without the second.
        config = network.config
        in_two = self.start == config.eos_token_id and getattr(config, "bos_token_id", None) not in (None, self.start)
        self.opening: list[int] = [self.start, config.bos_token_id] if in_two else [self.start]
        self.scale = self.width**-0.5 if _scales_outputs(network.config) else 1.0
        arguments = inspect.signature(network.get_decoder().forward).parameters
        self._cache_argument = "cache" if "cache" in arguments else "past_key_values"  # renamed after transformers 5.17

    def encode(self, texts: Padded) -> Tensor:
        return self.network.get_encoder()(input_ids=texts.ids, attention_mask=texts.attention_mask).last_hidden_state

    def embed(self, ids: Tensor) -> Tensor:
        return self.network.get_decoder().get_input_embeddings()(ids)

    def decode(self, inputs: Tensor, memory: Tensor, mask: Tensor, cache: EncoderDecoderCache | None = None) -> Tensor:
        length, seen = inputs.shape[1], cache.get_seq_length() if cache is not None else 0
        return self.network.get_decoder()(
            inputs_embeds=inputs,
            attention_mask=torch.full((1, 1, length, seen + length), -torch.inf, device=inputs.device).triu(seen + 1),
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
        return self.embed(torch.cat([self.opening_ids(len(replies.ids)), replies.ids[:, :-1]], dim=1))

    def opening_ids(self, rows: int) -> Tensor:
        return torch.tensor(self.opening).to(self.network.device, non_blocking=True).expand(rows, -1)

    def nll(self, replies: Padded, memory: Tensor, mask: Tensor, inputs: Tensor | None = None) -> Tensor:
        states = self.decode(self.inputs(replies) if inputs is None else inputs, memory, mask)
        return replies.nll(self.logits(states[:, len(self.opening) - 1 :]))


def _scales_outputs(config: PreTrainedConfig) -> bool:
    """The first T5 models shrink their last states before the output layer."""
    return getattr(config, "scale_decoder_outputs", config.model_type == "t5" and config.tie_word_embeddings)


class Seq2SeqDecoder(Decoder):
    """Every row has a memory of its own, and may have a vector to add to its start token."""

    def __init__(self, backbone: Seq2SeqBackbone, memory: Tensor, mask: Tensor, shift: Tensor | None = None) -> None:
        self.backbone, self.memory, self.mask = backbone, memory, mask
        self.cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        start = backbone.embed(backbone.opening_ids(len(memory)))
        self.feed(start if shift is None else start + shift[:, None])

    def logits(self) -> Tensor:
        return self.backbone.logits(self.states)

    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        self.cache.reorder_cache(rows)
        self.memory, self.mask = self.memory[rows], self.mask[rows]
        self.feed(self.backbone.embed(tokens[:, None]))

    def feed(self, inputs: Tensor) -> None:
        self.states = self.backbone.decode(inputs, self.memory, self.mask, self.cache)[:, -1]


# Scoring replies under many shifts of an encoder's memory, with its keys and values computed only once.
#
# Adding a vector to every row of the memory leaves attention weights as they are, and adds a constant to the result.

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
