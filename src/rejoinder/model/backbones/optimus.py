"""The backbone of Dai et al.: BERT over each turn, BERT over the turns, and a decoder with a memory slot per layer."""

import copy
import math

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm
from transformers import PreTrainedModel

from rejoinder.model.backbones.hierarchical import HierarchicalBackbone, turns_back
from rejoinder.model.backbones.injection import InjectableLM, InjectedDecoder, Injection, Prompt
from rejoinder.model.base import Decoder
from rejoinder.model.batch import moved
from rejoinder.model.layers import use_short_attention
from rejoinder.model.padded import Padded

_AS_EMBEDDING = 0.05  # shrinks a turn's vector to the size of a word's, so that its position still counts
_FIRST_SLOT = 0.06  # against z. A decoder soon stops attending to a slot that begins as loud noise
_SHORT = 8  # tokens; turns up to about this long are encoded together
_LENGTH_RATIO = 1.6  # of the longest turn in any other group to its shortest


class OptimusBackbone(HierarchicalBackbone):
    def __init__(
        self, decoder: PreTrainedModel, encoder: PreTrainedModel, size: int, end: int, reads_context: bool, pooling: str
    ) -> None:
        """The encoder takes the decoder's token ids, and one more that stands for [CLS].

        Two [CLS] readouts in a row start almost blind to their input. With `pooling` "mean", each encoder gives its
        mean state instead, and the newest turn's vector is added to the context's.
        """
        super().__init__()
        self.pooling = pooling
        self.stack, self.end, self.reads_context = InjectableLM(decoder), end, reads_context
        self.vocabulary = decoder.config.vocab_size
        self.turn_size = self.context_size = encoder.config.hidden_size
        use_short_attention(encoder)
        encoder.pooler, words = None, encoder.get_input_embeddings()
        self.turn_encoder, self.context_encoder = encoder, copy.deepcopy(encoder, {id(words): words})
        self.opening: int = words.num_embeddings - 1
        self.memory = nn.Linear(size, self.stack.slot_size, bias=False)  # W_M in the paper
        nn.init.normal_(self.memory.weight, std=_FIRST_SLOT / size**0.5)

    def encode_turns(self, turns: Padded) -> Tensor:
        """In groups of similar length, so that little of the work is padding."""
        turns = turns.prepend(self.opening)
        lengths, order = turns.lengths.sort(stable=True)
        sizes = (
            (lengths.clamp(min=_SHORT).log() / math.log(_LENGTH_RATIO)).floor().unique_consecutive(return_counts=True)
        )
        groups = moved([turns.select(rows).trimmed() for rows in order.split(sizes[1].tolist())], self.device)
        vectors = [self._pooled(self.turn_encoder, group, input_ids=group.ids) for group in groups]
        return torch.cat(vectors)[moved(order.argsort(), self.device)]

    def combine_turns(self, vectors: Tensor, layout: Padded) -> Tensor:
        layout = moved(layout, self.device)
        newest_first = vectors[layout.ids.gather(1, turns_back(layout))]
        opening = self.context_encoder.get_input_embeddings().weight[self.opening].expand(len(newest_first), 1, -1)
        inputs = torch.cat([opening, _AS_EMBEDDING * newest_first], dim=1)
        summaries = self._pooled(self.context_encoder, layout.prepend(0), inputs_embeds=inputs)
        return summaries + newest_first[:, 0] if self.pooling == "mean" else summaries

    def _pooled(self, encoder: PreTrainedModel, rows: Padded, **inputs: Tensor) -> Tensor:
        states = encoder(attention_mask=rows.attention_mask, **inputs).last_hidden_state
        return layer_norm(rows.mean(states), states.shape[-1:]) if self.pooling == "mean" else states[:, 0]

    def nll(self, contexts: Padded, summaries: Tensor, z: Tensor, replies: Padded) -> Tensor:
        return self.stack.nll(self.prompt(contexts, z), replies)

    def decoder(self, contexts: Padded, summaries: Tensor, z: Tensor) -> Decoder:
        return InjectedDecoder(self.stack, self.prompt(contexts, z))

    def prompt(self, contexts: Padded, z: Tensor) -> Prompt:
        """As in Optimus, one vector is both key and value of a layer's slot."""
        slots, start = self.memory(z), Padded(contexts.ids[:, :1], torch.ones_like(contexts.lengths))
        return Prompt(contexts if self.reads_context else start, Injection(keys=slots, values=slots))
