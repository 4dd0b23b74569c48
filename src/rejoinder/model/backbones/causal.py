"""A decoder-only language model that reads a whole dialogue as one sequence."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from transformers import PreTrainedModel

from rejoinder.model.backbones.copying import Places, Pointer
from rejoinder.model.backbones.shared_context import ATTENTION, SharedContext
from rejoinder.model.padded import Padded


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

    def log_probs(self, states: Tensor, places: Places) -> Tensor:
        """[tokens, vocabulary]."""
        logits = self.logits(states)
        if self.pointer is None:
            return logits.log_softmax(-1)
        both = torch.cat([logits, self.pointer(states, places)], dim=-1).softmax(-1)
        written, copied = both.tensor_split([logits.shape[1]], dim=-1)
        return written.scatter_add(1, places.ids[places.rows], copied).clamp(min=1e-30).log()

    def nll(self, states: Tensor, places: Places, targets: Tensor) -> Tensor:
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
        self.context_places = Places(keys, contexts.ids, rows, contexts.lengths, contexts.ids[rows, last])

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
