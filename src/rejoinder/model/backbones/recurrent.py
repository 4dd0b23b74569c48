"""The recurrent backbone of Zhao et al. (2017): GRUs over words and over turns, and a GRU decoder without attention."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, one_hot
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence

from rejoinder.model.backbones.hierarchical import HierarchicalBackbone, turns_back
from rejoinder.model.base import Decoder
from rejoinder.model.batch import moved
from rejoinder.model.padded import Padded


class RecurrentBackbone(HierarchicalBackbone):
    def __init__(self, vocabulary: int, width: int, size: int, dropout: float, start: int, end: int) -> None:
        super().__init__()
        self.vocabulary, self.start, self.end = vocabulary, start, end
        self.turn_size = self.context_size = 2 * width
        self.words, self.dropout = nn.Embedding(vocabulary, width), nn.Dropout(dropout)
        nn.init.normal_(self.words.weight, std=width**-0.5)
        self.turn_encoder = nn.GRU(width, width, bidirectional=True)
        self.context_encoder = nn.GRU(self.turn_size + 2, self.context_size)  # + 2 for who speaks
        self.first_state = nn.Linear(self.context_size + size, 2 * width)
        self.writer = nn.GRU(width, 2 * width, batch_first=True)
        self.output = nn.Linear(2 * width, width)

    def embed(self, ids: Tensor) -> Tensor:
        return self.dropout(self.words(ids) * self.words.embedding_dim**0.5)

    def logits(self, states: Tensor) -> Tensor:
        return linear(self.output(self.dropout(states)), self.words.weight)

    def encode_turns(self, turns: Padded) -> Tensor:
        return torch.cat(
            self.turn_encoder(_packed(self.embed(moved(turns.ids, self.device)), turns))[1].unbind(), dim=-1
        )

    def combine_turns(self, vectors: Tensor, layout: Padded) -> Tensor:
        places, speakers = moved([layout.ids, one_hot(turns_back(layout) % 2, 2)], self.device)
        inputs = torch.cat([vectors[places], speakers.to(vectors.dtype)], dim=-1)
        return self.context_encoder(_packed(inputs, layout))[1][0]

    def begin(self, summaries: Tensor, z: Tensor) -> Tensor:
        return self.first_state(torch.cat([summaries, z], dim=-1)).float()[None]

    def nll(self, contexts: Padded, summaries: Tensor, z: Tensor, replies: Padded) -> Tensor:
        return replies.nll(
            self.logits(self.writer(self.embed(replies.shifted(self.start)), self.begin(summaries, z))[0])
        )

    def decoder(self, contexts: Padded, summaries: Tensor, z: Tensor) -> Decoder:
        return _RecurrentDecoder(self, self.begin(summaries, z))


def _packed(inputs: Tensor, rows: Padded) -> PackedSequence:
    return pack_padded_sequence(inputs.float(), rows.lengths.cpu(), batch_first=True, enforce_sorted=False)


class _RecurrentDecoder(Decoder):
    def __init__(self, backbone: RecurrentBackbone, state: Tensor) -> None:
        self.backbone, self.state = backbone, state
        rows = torch.arange(state.shape[1], device=state.device)
        self.advance(rows, torch.full_like(rows, backbone.start))

    def logits(self) -> Tensor:
        return self.backbone.logits(self.state[0])

    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        self.state = self.backbone.writer(self.backbone.embed(tokens[:, None]), self.state[:, rows])[1]
