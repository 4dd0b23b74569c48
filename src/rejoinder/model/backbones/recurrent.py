"""The recurrent backbone of Zhao et al. (2017): GRUs over words and over turns, and a GRU decoder without attention."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, one_hot
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence

from rejoinder.model.backbones.hierarchical import HierarchicalBackbone, turns_back
from rejoinder.model.batch import to_device
from rejoinder.model.decoder import Decoder
from rejoinder.model.padded import Padded

_SPEAKERS = 2


class RecurrentBackbone(HierarchicalBackbone):
    def __init__(self, vocabulary: int, width: int, size: int, dropout: float, start: int, end: int) -> None:
        """`size` is that of z. `start` and `end` are token ids."""
        super().__init__()
        self.vocabulary = vocabulary
        self.start = start
        self.end = end
        self.turn_size = self.context_size = 2 * width
        self.words = nn.Embedding(vocabulary, width)
        self.dropout = nn.Dropout(dropout)
        nn.init.normal_(self.words.weight, std=width**-0.5)
        self.turn_encoder = nn.GRU(width, width, bidirectional=True)
        self.context_encoder = nn.GRU(self.turn_size + _SPEAKERS, self.context_size)
        self.first_state = nn.Linear(self.context_size + size, 2 * width)
        self.writer = nn.GRU(width, 2 * width, batch_first=True)  # the decoder
        self.output = nn.Linear(2 * width, width)

    def embed(self, ids: Tensor) -> Tensor:
        return self.dropout(self.words(ids) * self.words.embedding_dim**0.5)

    def logits(self, states: Tensor) -> Tensor:
        return linear(self.output(self.dropout(states)), self.words.weight)

    def encode_turns(self, turns: Padded) -> Tensor:
        embeddings = self.embed(to_device(turns.ids, self.device))
        _, last_states = self.turn_encoder(_packed(embeddings, turns))  # one for each direction
        return torch.cat(last_states.unbind(), dim=-1)

    def combine_turns(self, vectors: Tensor, layout: Padded) -> Tensor:
        turn_index = to_device(layout.ids, self.device)
        speakers = to_device(one_hot(turns_back(layout) % _SPEAKERS, _SPEAKERS), self.device)
        inputs = torch.cat([vectors[turn_index], speakers.to(vectors.dtype)], dim=-1)
        _, last_state = self.context_encoder(_packed(inputs, layout))
        return last_state[0]

    def nll(self, contexts: Padded, context_vectors: Tensor, z: Tensor, replies: Padded) -> Tensor:
        inputs = self.embed(replies.shifted(self.start))
        states, _ = self.writer(inputs, self._initial_state(context_vectors, z))
        return replies.nll(self.logits(states))

    def decoder(self, contexts: Padded, context_vectors: Tensor, z: Tensor) -> Decoder:
        return _RecurrentDecoder(self, self._initial_state(context_vectors, z))

    def _initial_state(self, context_vectors: Tensor, z: Tensor) -> Tensor:
        """Return the decoder's first state, [1, rows, 2 * width]."""
        return self.first_state(torch.cat([context_vectors, z], dim=-1)).float()[None]


def _packed(inputs: Tensor, rows: Padded) -> PackedSequence:
    return pack_padded_sequence(inputs.float(), rows.lengths.cpu(), batch_first=True, enforce_sorted=False)


class _RecurrentDecoder(Decoder):
    def __init__(self, backbone: RecurrentBackbone, state: Tensor) -> None:
        self.backbone = backbone
        self.state = state
        rows = torch.arange(state.shape[1], device=state.device)
        self.advance(rows, torch.full_like(rows, backbone.start))

    def logits(self) -> Tensor:
        return self.backbone.logits(self.state[0])

    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        _, self.state = self.backbone.writer(self.backbone.embed(tokens[:, None]), self.state[:, rows])
