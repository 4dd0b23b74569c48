"""A decoder-only language model that reads a whole dialogue as one sequence."""

from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import cross_entropy, pad, scaled_dot_product_attention
from transformers import AttentionInterface, PreTrainedModel

from rejoinder.model.constants import POINTER_BIAS, POINTER_BONUS, POINTER_KEY_SIZE
from rejoinder.model.padded import Padded

# Attention that lets many replies share one copy of their context's keys and values.
#
# It is plugged into stock models through transformers' `AttentionInterface`; the cache travels as a keyword argument.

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


# A pointer into the context. A small model would otherwise need hours to learn to repeat a name or a topic.

_NEVER = -1e4  # finite, so that a softmax over nothing but excluded places still has a gradient


class CopySource(NamedTuple):
    """For each token to predict, the context that it may be copied from."""

    keys: Tensor  # [contexts, length, key size]
    ids: Tensor  # [contexts, length]
    rows: Tensor  # [tokens]  which context, ascending
    lengths: Tensor  # [tokens]  how much of it precedes the reply
    previous: Tensor  # [tokens]  the token before
    most: int = 0  # tokens that one context has, if that is known without asking the device

    def select(self, tokens: Tensor) -> "CopySource":
        return CopySource(self.keys, self.ids, self.rows[tokens], self.lengths[tokens], self.previous[tokens])


class Pointer(nn.Module):
    """Scores the context's positions, which share one softmax with the vocabulary."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.key = nn.Linear(2 * width, POINTER_KEY_SIZE)
        self.query = nn.Linear(width, POINTER_KEY_SIZE + 2)
        self.embedding_norm = nn.LayerNorm(width)

    def keys(self, states: Tensor, embeddings: Tensor) -> Tensor:
        """A position is known by its token and by the state that predicted it."""
        return self.key(torch.cat([pad(states[:, :-1], (0, 0, 1, 0)), self.embedding_norm(embeddings)], dim=-1))

    def forward(self, states: Tensor, places: CopySource) -> Tensor:
        """[tokens, length]. A position that continues the phrase being written gets a learned bonus."""
        queries, bias, bonus = self.query(states).float().split([POINTER_KEY_SIZE, 1, 1], dim=-1)
        slots = torch.arange(len(states), device=states.device) - torch.searchsorted(places.rows, places.rows)
        grid = queries.new_zeros(len(places.ids), places.most or int(slots.max()) + 1, POINTER_KEY_SIZE).index_put(
            (places.rows, slots), queries
        )
        scores = (grid @ places.keys.mT)[places.rows, slots] / POINTER_KEY_SIZE**0.5
        continues = places.ids.roll(1, dims=1)[places.rows] == places.previous[:, None]
        offsets = torch.arange(places.ids.shape[1], device=states.device)
        excluded = (offsets == 0) | (offsets >= places.lengths[:, None])
        return (scores + bias + POINTER_BIAS + (bonus + POINTER_BONUS) * continues).masked_fill(excluded, _NEVER)


class CausalBackbone(nn.Module):
    def __init__(self, network: PreTrainedModel, copying: bool = False) -> None:
        super().__init__()
        self.network = network
        network.set_attn_implementation(ATTENTION)
        self.width: int = network.get_output_embeddings().in_features
        self.pointer = Pointer(self.width) if copying else None

    def embed(self, ids: Tensor) -> Tensor:
        return self.network.get_input_embeddings()(ids)

    def states(self, ids: Tensor, shared: SharedContext | None = None) -> Tensor:
        return self.states_of(self.embed(ids), shared=shared)

    def states_of(
        self,
        embeddings: Tensor,
        positions: Tensor | None = None,
        shared: SharedContext | None = None,
        visible: Tensor | None = None,
    ) -> Tensor:
        """`visible` says which tokens each may attend to, where that is not simply all before it."""
        output = self.network.base_model(
            inputs_embeds=embeddings, position_ids=positions, use_cache=False, shared=shared, visible=visible
        )
        return output.last_hidden_state

    def keys(self, ids: Tensor, states: Tensor) -> Tensor:
        """What the pointer, if there is one, knows each position by."""
        return self.pointer.keys(states, self.embed(ids)) if self.pointer else states[..., :0]

    def logits(self, states: Tensor) -> Tensor:
        return self.network.get_output_embeddings()(states).float()

    def log_probs(self, states: Tensor, places: CopySource) -> Tensor:
        """[tokens, vocabulary]."""
        logits = self.logits(states)
        if self.pointer is None:
            return logits.log_softmax(-1)
        both = torch.cat([logits, self.pointer(states, places)], dim=-1).softmax(-1)
        written, copied = both.tensor_split([logits.shape[1]], dim=-1)
        return written.scatter_add(1, places.ids[places.rows], copied).clamp(min=1e-30).log()

    def nll(self, states: Tensor, places: CopySource, targets: Tensor) -> Tensor:
        """Minus the targets' entries of `log_probs`, more cheaply."""
        logits = self.logits(states)
        written = cross_entropy(logits, targets, reduction="none")
        if self.pointer is None:
            return written
        right = logits.gather(1, targets[:, None])
        copied = self.pointer(states, places)
        copied_right = copied.masked_fill(places.ids[places.rows] != targets[:, None], -torch.inf)
        everything = torch.cat([right + written[:, None], copied], dim=1).logsumexp(1)
        return everything - torch.cat([right, copied_right], dim=1).logsumexp(1)


class CausalDecoder:
    """Reads contexts once, then gives the state from which each row's next token is predicted."""

    def __init__(self, backbone: CausalBackbone, contexts: Padded) -> None:
        self.backbone, self.shared = backbone, SharedContext(contexts.mask)
        states = backbone.states(contexts.ids, shared=self.shared)
        rows, last = torch.arange(len(states), device=states.device), contexts.lengths - 1
        self.context_states = states[rows, last]
        keys = backbone.keys(contexts.ids, states)
        self.context_places = CopySource(keys, contexts.ids, rows, contexts.lengths, contexts.ids[rows, last])

    def begin(self, owners: Tensor) -> None:
        self.shared.begin(owners)
        self.states, self.places = self.context_states[owners], self.context_places.select(owners)
        self.written = 0

    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        self.shared.keep(rows)
        self.places = self.places.select(rows)._replace(previous=tokens)
        self.append(self.backbone.embed(tokens))

    def append(self, embeddings: Tensor) -> None:
        positions = self.places.lengths + self.written
        self.states = self.backbone.states_of(embeddings[:, None], positions[:, None], self.shared)[:, 0]
        self.written += 1
