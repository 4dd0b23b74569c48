"""One stack of stock layers under any attention mask, with the ways in which a latent can enter it."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from transformers import AttentionInterface, PreTrainedModel

from rejoinder.model.base import Decoder
from rejoinder.model.layers import attend
from rejoinder.model.padded import Padded

_ATTENTION = "rejoinder_masked"

Past = dict[int, tuple[Tensor, Tensor]]  # each layer's keys and values so far


class Injection(NamedTuple):
    """Each is optional, and has a row per text."""

    token: Tensor | None = None  # read before the text, as PLATO's latent is
    shift: Tensor | None = None  # added to every input embedding
    keys: Tensor | None = None  # of one more slot in each layer's attention: [rows, slot size]
    values: Tensor | None = None
    bias: Tensor | None = None  # added to the logits

    def select(self, rows: Tensor) -> "Injection":
        return Injection(*(None if part is None else part[rows] for part in self))


class Prompt(NamedTuple):
    """What precedes a reply."""

    texts: Padded
    injection: Injection
    bidirectional: bool = False  # its tokens see each other, not only the earlier ones
    segments: Tensor | None = None  # added to its tokens' embeddings


class InjectableLM(nn.Module):
    def __init__(self, network: PreTrainedModel) -> None:
        super().__init__()
        self.network, config = network, network.config
        network.set_attn_implementation(_ATTENTION)
        self.width: int = config.hidden_size
        head_size = getattr(config, "head_dim", None) or self.width // config.num_attention_heads
        key_heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
        self._slot_shape = (config.num_hidden_layers, key_heads, 1, head_size)
        self.slot_size: int = config.num_hidden_layers * key_heads * head_size

    def read(self, prompt: Prompt, replies: Padded | None = None) -> tuple[Tensor, Past]:
        """The states of the injected token, if any, the prompt and the reply. A reply is read left to right."""
        texts, injection = prompt.texts if replies is None else prompt.texts.followed_by(replies), prompt.injection
        inputs, free = self.embed(texts.ids, injection), prompt.texts.lengths
        if prompt.segments is not None:
            segments = prompt.segments * prompt.texts.mask[..., None]
            inputs = inputs + pad(segments, (0, 0, 0, inputs.shape[1] - segments.shape[1]))
        if injection.token is not None:
            inputs, free = torch.cat([injection.token[:, None], inputs], dim=1), free + 1
        places = torch.arange(inputs.shape[1], device=inputs.device)
        visible = (places <= places[:, None]) | (places < free[:, None, None] * prompt.bidirectional)
        past: Past = {}
        if injection.keys is not None and injection.values is not None:
            keys, values = (
                part.unflatten(1, self._slot_shape).unbind(1) for part in (injection.keys, injection.values)
            )
            past, visible = dict(enumerate(zip(keys, values, strict=True))), pad(visible, (1, 0), value=True)
        return self.run(inputs, places[None], visible, past), past

    def run(self, inputs: Tensor, positions: Tensor, visible: Tensor, past: Past) -> Tensor:
        return self.network.base_model(
            inputs_embeds=inputs, position_ids=positions, use_cache=False, visible=visible, past=past
        ).last_hidden_state

    def embed(self, ids: Tensor, injection: Injection) -> Tensor:
        embeddings = self.network.get_input_embeddings()(ids)
        return embeddings if injection.shift is None else embeddings + injection.shift[:, None]

    def logits(self, states: Tensor, bias: Tensor | None) -> Tensor:
        head = self.network.cls if hasattr(self.network, "cls") else self.network.get_output_embeddings()
        return head(states) if bias is None else head(states) + bias

    def nll(self, prompt: Prompt, replies: Padded, states: Tensor | None = None) -> Tensor:
        """`states` are those that `read` gives, if they are at hand."""
        states = self.read(prompt, replies)[0] if states is None else states
        places = _last(prompt)[:, None] + torch.arange(replies.ids.shape[1], device=states.device)
        before, bias = states.take_along_dim(places[..., None], dim=1), prompt.injection.bias
        return replies.nll(self.logits(before, None if bias is None else bias[:, None]))


def _last(prompt: Prompt) -> Tensor:
    """The position that predicts a reply's first token."""
    return prompt.texts.lengths - int(prompt.injection.token is None)


class InjectedDecoder(Decoder):
    def __init__(self, stack: InjectableLM, prompt: Prompt) -> None:
        self.stack, self.injection, self.positions = stack, prompt.injection, _last(prompt)
        states, self.past = stack.read(prompt)
        self.states = states[torch.arange(len(states), device=states.device), self.positions]
        self.visible = pad(prompt.texts.mask, (self.past[0][0].shape[2] - prompt.texts.ids.shape[1], 0), value=True)

    def logits(self) -> Tensor:
        return self.stack.logits(self.states, self.injection.bias)

    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        self.past = {layer: (keys[rows], values[rows]) for layer, (keys, values) in self.past.items()}
        self.injection, self.positions = self.injection.select(rows), self.positions[rows] + 1
        self.visible = pad(self.visible[rows], (0, 1), value=True)
        inputs = self.stack.embed(tokens[:, None], self.injection)
        self.states = self.stack.run(inputs, self.positions[:, None], self.visible[:, None], self.past)[:, 0]


def _attention(
    layer: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _mask: Tensor | None,
    *,
    visible: Tensor,
    past: Past,
    scaling: float | None = None,
    dropout: float = 0.0,
    **_: Any,
) -> tuple[Tensor, None]:
    if earlier := past.get(layer.layer_idx):
        key, value = (torch.cat([old.to(new), new], dim=2) for old, new in zip(earlier, (key, value), strict=True))
    past[layer.layer_idx] = key, value
    return attend(query, key, value, visible[:, None], dropout, scaling), None


AttentionInterface.register(_ATTENTION, _attention)
