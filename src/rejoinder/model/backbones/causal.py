"""A decoder-only language model that reads a whole dialogue as one sequence.

It has two additions to the stock model: attention that lets many replies share one copy of their context's keys and
values, and an optional pointer that copies tokens from the context.
"""

from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import cross_entropy, pad, scaled_dot_product_attention
from transformers import AttentionInterface, PreTrainedModel

from rejoinder.model.constants import POINTER_BIAS, POINTER_BONUS, POINTER_KEY_SIZE
from rejoinder.model.padded import Padded, as_attention_mask

_ATTENTION = "rejoinder_shared_context"
_EXCLUDED = -1e4  # finite, so that a softmax over nothing but excluded positions still has a gradient


class CausalBackbone(nn.Module):
    """With a network of Llama's shape, its ONNX twin is `engine.onnx_llama.LlamaGraph`."""

    def __init__(self, network: PreTrainedModel, copying: bool = False) -> None:
        super().__init__()
        self.network = network
        network.set_attn_implementation(_ATTENTION)
        self.width: int = network.get_output_embeddings().in_features
        self.pointer = Pointer(self.width) if copying else None

    def embed(self, ids: Tensor) -> Tensor:
        return self.network.get_input_embeddings()(ids)

    def states(self, ids: Tensor, shared: "SharedContext | None" = None) -> Tensor:
        """Map ids [rows, length] to the last layer's states, [rows, length, width]."""
        return self.states_of(self.embed(ids), shared=shared)

    def states_of(
        self,
        embeddings: Tensor,
        positions: Tensor | None = None,
        shared: "SharedContext | None" = None,
        visible: Tensor | None = None,
    ) -> Tensor:
        """`visible` is [rows, 1, length, length]. It says what each token attends to, in place of all before it."""
        output = self.network.base_model(
            inputs_embeds=embeddings, position_ids=positions, use_cache=False, shared=shared, visible=visible
        )
        return output.last_hidden_state

    def pointer_keys(self, ids: Tensor, states: Tensor) -> Tensor:
        """Return the pointer's key for each position. Without a pointer the keys are empty."""
        return self.pointer.keys(states, self.embed(ids)) if self.pointer else states[..., :0]

    def logits(self, states: Tensor) -> Tensor:
        return self.network.get_output_embeddings()(states).float()

    def log_probs(self, states: Tensor, source: "CopySource") -> Tensor:
        """Map states [tokens, width] to the next token's distribution, [tokens, vocabulary], copying included."""
        logits = self.logits(states)
        if self.pointer is None:
            return logits.log_softmax(-1)
        probs = torch.cat([logits, self.pointer(states, source)], dim=-1).softmax(-1)
        generated, copied = probs.tensor_split([logits.shape[1]], dim=-1)
        return generated.scatter_add(1, source.ids[source.rows], copied).clamp(min=1e-30).log()

    def nll(self, states: Tensor, source: "CopySource", targets: Tensor) -> Tensor:
        """Return minus each target's entry of `log_probs`, without computing the whole table."""
        logits = self.logits(states)
        vocabulary_nll = cross_entropy(logits, targets, reduction="none")
        if self.pointer is None:
            return vocabulary_nll
        target_logits = logits.gather(1, targets[:, None])
        copy_logits = self.pointer(states, source)
        target_copy_logits = copy_logits.masked_fill(source.ids[source.rows] != targets[:, None], -torch.inf)
        vocabulary_log_sum = target_logits + vocabulary_nll[:, None]
        log_sum = torch.cat([vocabulary_log_sum, copy_logits], dim=1).logsumexp(1)
        return log_sum - torch.cat([target_logits, target_copy_logits], dim=1).logsumexp(1)


class CausalDecoder:
    """Reads contexts once, then holds in `states` the state from which each row's next token is predicted."""

    def __init__(self, backbone: CausalBackbone, contexts: Padded) -> None:
        self.backbone = backbone
        self.shared = SharedContext(contexts.mask)
        states = backbone.states(contexts.ids, shared=self.shared)
        rows = torch.arange(len(states), device=states.device)
        last = contexts.lengths - 1
        self.context_states = states[rows, last]
        keys = backbone.pointer_keys(contexts.ids, states)
        self._context_source = CopySource(keys, contexts.ids, rows, contexts.lengths, contexts.ids[rows, last])

    def begin(self, context_index: Tensor) -> None:
        self.shared.begin(context_index)
        self.states = self.context_states[context_index]
        self.copy_source = self._context_source.select(context_index)
        self._steps = 0

    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        self.shared.keep(rows)
        self.copy_source = self.copy_source.select(rows)._replace(previous=tokens)
        self.append(self.backbone.embed(tokens))

    def append(self, embeddings: Tensor) -> None:
        """Append one embedding to each row. It need not be a token's."""
        positions = self.copy_source.lengths + self._steps
        self.states = self.backbone.states_of(embeddings[:, None], positions[:, None], self.shared)[:, 0]
        self._steps += 1


class CopySource(NamedTuple):
    """The context from which each token to predict may be copied."""

    keys: Tensor  # [contexts, length, key size]
    ids: Tensor  # [contexts, length]
    rows: Tensor  # [tokens]: each token's context, ascending
    lengths: Tensor  # [tokens]: how much of that context precedes the reply
    previous: Tensor  # [tokens]: the token before
    max_tokens: int = 0  # a bound on the tokens to predict for one context, if one is known without asking the device

    def select(self, tokens: Tensor) -> "CopySource":
        return CopySource(self.keys, self.ids, self.rows[tokens], self.lengths[tokens], self.previous[tokens])


class Pointer(nn.Module):
    """Scores the context's positions for copying. They share one softmax with the vocabulary.

    Without it, a small model would need hours to learn to repeat a name or a topic.
    Its ONNX twins are in `engine.onnx_heads`: `context_head` for the keys, and `_pointer_scores`.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.key = nn.Linear(2 * width, POINTER_KEY_SIZE)
        self.query = nn.Linear(width, POINTER_KEY_SIZE + 2)
        self.embedding_norm = nn.LayerNorm(width)

    def keys(self, states: Tensor, embeddings: Tensor) -> Tensor:
        """Make each position's key from its token and from the state that predicted it."""
        previous_states = pad(states[:, :-1], (0, 0, 1, 0))
        return self.key(torch.cat([previous_states, self.embedding_norm(embeddings)], dim=-1))

    def forward(self, states: Tensor, source: CopySource) -> Tensor:
        """Return logits [tokens, length]. A position that continues the phrase being written gets a learned bonus."""
        queries, bias, bonus = self.query(states).float().split([POINTER_KEY_SIZE, 1, 1], dim=-1)
        # The queries are laid out by context, so that the keys need not be copied for each token.
        slots = _rank_in_group(source.rows)
        slot_count = source.max_tokens or int(slots.max()) + 1
        grid = queries.new_zeros(len(source.ids), slot_count, POINTER_KEY_SIZE).index_put((source.rows, slots), queries)
        scores = (grid @ source.keys.mT)[source.rows, slots] / POINTER_KEY_SIZE**0.5
        continues = source.ids.roll(1, dims=1)[source.rows] == source.previous[:, None]
        logits = scores + bias + POINTER_BIAS + torch.where(continues, bonus + POINTER_BONUS, 0.0)
        positions = torch.arange(source.ids.shape[1], device=states.device)
        return logits.masked_fill((positions == 0) | (positions >= source.lengths[:, None]), _EXCLUDED)


class SharedContext:
    """Each layer's keys and values: once for each context, and for each row those of its own reply so far.

    The fast engine gets the same from one cache and a mask, in `engine.onnx_llama`.
    """

    def __init__(self, context_mask: Tensor) -> None:
        self.padding = as_attention_mask(context_mask)
        self.context: dict[nn.Module, tuple[Tensor, Tensor]] = {}  # [contexts, key heads, length, head size]
        self.own: dict[nn.Module, tuple[Tensor, Tensor]] = {}  # [rows, key heads, steps, head size]

    def begin(self, context_index: Tensor) -> None:
        self.own = {}
        self._assign_slots(context_index)

    def keep(self, rows: Tensor) -> None:
        self.own = {layer: (keys[rows], values[rows]) for layer, (keys, values) in self.own.items()}
        self._assign_slots(self.context_index[rows])

    def attend(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Attend from one new token in each row. `query` is [rows, heads, 1, head size], and already scaled."""
        if layer in self.own:
            earlier_keys, earlier_values = self.own[layer]
            key = torch.cat([earlier_keys, key], dim=2)
            value = torch.cat([earlier_values, value], dim=2)
        self.own[layer] = key, value
        context_keys, context_values = self.context[layer]
        rows, heads, _, head_size = query.shape
        grouped = query.reshape(rows, key.shape[1], -1, head_size)  # by the key head that the heads share
        context_scores = self._times_context(grouped, context_keys.mT) + self.padding[self.context_index]
        weights = torch.cat([context_scores, grouped @ key.mT], dim=-1).softmax(-1)
        on_context, on_own = weights.split([context_keys.shape[2], key.shape[2]], dim=-1)
        return (self._times_context(on_context, context_values) + on_own @ value).reshape(rows, 1, heads, -1)

    def _assign_slots(self, context_index: Tensor) -> None:
        """Give each row a slot among the rows of its context."""
        self.context_index = context_index
        self.slots = _rank_in_group(context_index)
        self.slot_count = int(self.slots.max()) + 1

    def _times_context(self, per_row: Tensor, per_context: Tensor) -> Tensor:
        """Multiply each row by its context's matrices without copying those."""
        grid = per_row.new_zeros(*per_context.shape[:2], self.slot_count, *per_row.shape[2:])
        grid[self.context_index, :, self.slots] = per_row
        product = (grid.flatten(2, 3) @ per_context).unflatten(2, (self.slot_count, -1))
        return product[self.context_index, :, self.slots]


def _rank_in_group(groups: Tensor) -> Tensor:
    """Number the entries of an ascending tensor within each run of equal values: [0, 0, 3] gives [0, 1, 0]."""
    return torch.arange(len(groups), device=groups.device) - torch.searchsorted(groups, groups)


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
    """The stock model's layers call this, and pass on `shared` and `visible` from `CausalBackbone.states_of`."""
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


AttentionInterface.register(_ATTENTION, _attention)
