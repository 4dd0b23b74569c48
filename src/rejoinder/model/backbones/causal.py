"""A decoder-only language model that reads a whole dialogue as one sequence."""

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from rejoinder.model.backbones.shared_context import ATTENTION, SharedContext
from rejoinder.model.batch import Padded


class CausalBackbone(nn.Module):
    def __init__(self, network: PreTrainedModel) -> None:
        super().__init__()
        self.network = network
        network.set_attn_implementation(ATTENTION)
        self.width: int = network.get_output_embeddings().in_features

    def embed(self, ids: Tensor) -> Tensor:
        return self.network.get_input_embeddings()(ids)

    def states(self, ids: Tensor, positions: Tensor | None = None, shared: SharedContext | None = None) -> Tensor:
        output = self.network.base_model(input_ids=ids, position_ids=positions, use_cache=False, shared=shared)
        return output.last_hidden_state

    def logits(self, states: Tensor) -> Tensor:
        return self.network.get_output_embeddings()(states).float()


class CausalDecoder:
    """Reads contexts once, then gives the state from which each row's next token is predicted."""

    def __init__(self, backbone: CausalBackbone, contexts: Padded) -> None:
        self.backbone, self.lengths = backbone, contexts.lengths
        self.shared = SharedContext(contexts.mask)
        states = backbone.states(contexts.ids, shared=self.shared)
        self.context_states = states[torch.arange(len(states), device=states.device), contexts.lengths - 1]

    def begin(self, owners: Tensor) -> None:
        self.shared.begin(owners)
        self.states, self.positions = self.context_states[owners], self.lengths[owners]

    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        self.shared.keep(rows)
        positions = self.positions[rows]
        self.states = self.backbone.states(tokens[:, None], positions[:, None], self.shared)[:, 0]
        self.positions = positions + 1
