"""A stock language model under any attention mask, with the ways in which a latent can be injected into it."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from transformers import AttentionInterface, PreTrainedModel

from rejoinder.model.decoder import Decoder
from rejoinder.model.layers import attend
from rejoinder.model.padded import Padded

_ATTENTION = "rejoinder_masked"

Past = dict[int, tuple[Tensor, Tensor]]  # each layer's keys and values so far: [rows, key heads, length, head size]


class Injection(NamedTuple):
    """The ways in which a latent enters the model. Each is optional."""

    token: Tensor | None = None  # [rows, width]: read before the text, as PLATO's latent is
    shift: Tensor | None = None  # [rows, width]: added to every input embedding
    keys: Tensor | None = None  # [rows, slot size]: one more key in each layer's attention, as in Optimus
    values: Tensor | None = None  # [rows, slot size]: the values of those keys
    bias: Tensor | None = None  # [rows, vocabulary]: added to the logits

    def select(self, rows: Tensor) -> "Injection":
        return Injection(*(None if part is None else part[rows] for part in self))


class Prompt(NamedTuple):
    """What precedes a reply."""

    texts: Padded
    injection: Injection
    bidirectional: bool = False  # if so, its tokens all see each other
    segments: Tensor | None = None  # [rows, length, width]: added to its tokens' embeddings

    @property
    def lengths(self) -> Tensor:
        """The number of positions that each row takes, counting an injected token."""
        return self.texts.lengths if self.injection.token is None else self.texts.lengths + 1


class InjectableLM(nn.Module):
    def __init__(self, network: PreTrainedModel) -> None:
        super().__init__()
        self.network = network
        network.set_attn_implementation(_ATTENTION)
        config = network.config
        self.width: int = config.hidden_size
        head_size = getattr(config, "head_dim", None) or self.width // config.num_attention_heads
        key_heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
        self._slot_shape = (config.num_hidden_layers, key_heads, 1, head_size)
        self.slot_size: int = config.num_hidden_layers * key_heads * head_size

    def read(self, prompt: Prompt, replies: Padded | None = None) -> tuple[Tensor, Past]:
        """Return the states of the injected token (if any), the prompt and the reply, and their keys and values.

        A reply is always read from left to right.
        """
        injection = prompt.injection
        texts = prompt.texts if replies is None else prompt.texts.followed_by(replies)
        inputs = self.embed(texts.ids, injection)
        if prompt.segments is not None:
            segments = prompt.segments * prompt.texts.mask[..., None]
            inputs = inputs + pad(segments, (0, 0, 0, inputs.shape[1] - segments.shape[1]))
        if injection.token is not None:
            inputs = torch.cat([injection.token[:, None], inputs], dim=1)

        positions = torch.arange(inputs.shape[1], device=inputs.device)
        visible = (positions <= positions[:, None]).expand(len(inputs), -1, -1)
        if prompt.bidirectional:
            visible = visible | (positions < prompt.lengths[:, None, None])
        past: Past = {}
        if injection.keys is not None and injection.values is not None:
            keys = injection.keys.unflatten(1, self._slot_shape).unbind(1)
            values = injection.values.unflatten(1, self._slot_shape).unbind(1)
            past = dict(enumerate(zip(keys, values, strict=True)))
            visible = pad(visible, (1, 0), value=True)
        return self.run(inputs, positions[None], visible, past), past

    def run(self, inputs: Tensor, positions: Tensor, visible: Tensor, past: Past) -> Tensor:
        """Return the inputs' states, and add their keys and values to `past`. `visible` is [rows, inputs, keys]."""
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
        """Return -log p(reply | prompt) for each row. `states` are those that `read` gives, if they are at hand."""
        if states is None:
            states, _ = self.read(prompt, replies)
        positions = prompt.lengths[:, None] - 1 + torch.arange(replies.ids.shape[1], device=states.device)
        predicting_states = states.take_along_dim(positions[..., None], dim=1)
        bias = prompt.injection.bias
        return replies.nll(self.logits(predicting_states, None if bias is None else bias[:, None]))


class InjectedDecoder(Decoder):
    def __init__(self, model: InjectableLM, prompt: Prompt) -> None:
        self.model = model
        self.injection = prompt.injection
        self.positions = prompt.lengths - 1
        states, self.past = model.read(prompt)
        self.states = states[torch.arange(len(states), device=states.device), self.positions]
        first_keys, _ = self.past[0]
        injected_keys = first_keys.shape[2] - prompt.texts.ids.shape[1]
        self.visible = pad(prompt.texts.mask, (injected_keys, 0), value=True)

    def logits(self) -> Tensor:
        return self.model.logits(self.states, self.injection.bias)

    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        self.past = {layer: (keys[rows], values[rows]) for layer, (keys, values) in self.past.items()}
        self.injection = self.injection.select(rows)
        self.positions = self.positions[rows] + 1
        self.visible = pad(self.visible[rows], (0, 1), value=True)
        inputs = self.model.embed(tokens[:, None], self.injection)
        self.states = self.model.run(inputs, self.positions[:, None], self.visible[:, None], self.past)[:, 0]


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
    """The stock model's layers call this, and pass on `visible` and `past` from `InjectableLM.run`."""
    if layer.layer_idx in past:
        earlier_keys, earlier_values = past[layer.layer_idx]
        key = torch.cat([earlier_keys.to(key), key], dim=2)
        value = torch.cat([earlier_values.to(value), value], dim=2)
    past[layer.layer_idx] = key, value
    return attend(query, key, value, visible[:, None], dropout, scaling), None


AttentionInterface.register(_ATTENTION, _attention)
