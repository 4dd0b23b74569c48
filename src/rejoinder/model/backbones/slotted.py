"""The backbone of Dai et al.: BERT over each turn, BERT over the turns, and a decoder with a memory slot per layer."""

import copy

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from rejoinder.model.backbones.hierarchical import HierarchicalBackbone, turns_back
from rejoinder.model.backbones.stack import Injection, Prompt, Stack, StackDecoder
from rejoinder.model.padded import Padded
from rejoinder.model.rows import Decoder

_AS_EMBEDDING = 0.05  # shrinks a turn's vector to the size of a word's, so that its position still counts


class SlottedBackbone(HierarchicalBackbone):
    def __init__(
        self, decoder: PreTrainedModel, encoder: PreTrainedModel, size: int, end: int, reads_context: bool
    ) -> None:
        """The encoder takes the decoder's token ids, and one more that stands for [CLS]."""
        super().__init__()
        self.stack, self.end, self.reads_context = Stack(decoder), end, reads_context
        self.vocabulary = decoder.config.vocab_size
        self.turn_size = self.context_size = encoder.config.hidden_size
        encoder.pooler, words = None, encoder.get_input_embeddings()
        self.turn_encoder, self.context_encoder = encoder, copy.deepcopy(encoder, {id(words): words})
        self.opening: int = words.num_embeddings - 1
        self.memory = nn.Linear(size, self.stack.slot_size, bias=False)  # W_M in the paper

    def encode_turns(self, turns: Padded) -> Tensor:
        return turns.behind(self.opening).in_buckets(
            lambda part: self.turn_encoder(input_ids=part.ids, attention_mask=part.mask).last_hidden_state[:, 0]
        )

    def combine_turns(self, vectors: Tensor, layout: Padded) -> Tensor:
        newest_first = vectors[layout.ids.gather(1, turns_back(layout))]
        opening = self.context_encoder.get_input_embeddings().weight[self.opening].expand(len(newest_first), 1, -1)
        inputs = torch.cat([opening, _AS_EMBEDDING * newest_first], dim=1)
        return self.context_encoder(inputs_embeds=inputs, attention_mask=layout.behind(0).mask).last_hidden_state[:, 0]

    def nll(self, contexts: Padded, summaries: Tensor, z: Tensor, replies: Padded) -> Tensor:
        return self.stack.nll(self.prompt(contexts, z), replies)

    def decoder(self, contexts: Padded, summaries: Tensor, z: Tensor) -> Decoder:
        return StackDecoder(self.stack, self.prompt(contexts, z))

    def prompt(self, contexts: Padded, z: Tensor) -> Prompt:
        """As in Optimus, one vector is both key and value of a layer's slot."""
        slots, start = self.memory(z), Padded(contexts.ids[:, :1], torch.ones_like(contexts.lengths))
        return Prompt(contexts if self.reads_context else start, Injection(keys=slots, values=slots))
