"""The backbone of Dai et al. (section 3.1): BERT over each turn, BERT over the turns, and an Optimus decoder.

The decoder gets z as one more key and value, a memory slot, in each layer's attention.
"""

import copy
import math

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm
from transformers import PreTrainedModel

from rejoinder.model.backbones.hierarchical import HierarchicalBackbone, turns_back
from rejoinder.model.backbones.injection import InjectableLM, InjectedDecoder, Injection, Prompt
from rejoinder.model.batch import to_device
from rejoinder.model.decoder import Decoder
from rejoinder.model.layers import use_short_attention
from rejoinder.model.padded import Padded

_TURN_SCALE = 0.05  # shrinks a turn's vector to the size of a word's, so that its position embedding still counts
_INITIAL_SLOT_GAIN = 0.06  # relative to z. A decoder soon stops attending to a slot that begins as loud noise
_SHORT_TURN_TOKENS = 8  # turns up to about this long are encoded together
_LENGTH_RATIO = 1.6  # in any other group, the longest turn is at most this many times as long as the shortest


class OptimusBackbone(HierarchicalBackbone):
    def __init__(
        self, decoder: PreTrainedModel, encoder: PreTrainedModel, size: int, end: int, reads_context: bool, pooling: str
    ) -> None:
        """`size` is that of z. The encoder takes the decoder's token ids, and one more that stands for [CLS].

        Two [CLS] readouts in a row start almost blind to their input. With `pooling` "mean", each encoder gives its
        mean state instead, and the newest turn's vector is added to the context's.
        """
        super().__init__()
        self.pooling = pooling
        self.end = end
        self.reads_context = reads_context
        self.vocabulary = decoder.config.vocab_size
        self.turn_size = self.context_size = encoder.config.hidden_size
        self.stack = InjectableLM(decoder)

        use_short_attention(encoder)
        encoder.pooler = None
        embeddings = encoder.get_input_embeddings()
        self.turn_encoder = encoder
        self.context_encoder = copy.deepcopy(encoder, {id(embeddings): embeddings})  # the embeddings stay shared
        self.cls_token: int = embeddings.num_embeddings - 1

        self.memory = nn.Linear(size, self.stack.slot_size, bias=False)  # W_M in the paper
        nn.init.normal_(self.memory.weight, std=_INITIAL_SLOT_GAIN / size**0.5)

    def encode_turns(self, turns: Padded) -> Tensor:
        """Turns are encoded in groups of similar length, so that little of the work is padding."""
        turns = turns.prepend(self.cls_token)
        lengths, order = turns.lengths.sort(stable=True)
        buckets = (lengths.clamp(min=_SHORT_TURN_TOKENS).log() / math.log(_LENGTH_RATIO)).floor()
        _, group_sizes = buckets.unique_consecutive(return_counts=True)
        groups = to_device([turns.select(rows).trimmed() for rows in order.split(group_sizes.tolist())], self.device)
        vectors = [self._pooled(self.turn_encoder, group, input_ids=group.ids) for group in groups]
        return torch.cat(vectors)[to_device(order.argsort(), self.device)]

    def combine_turns(self, vectors: Tensor, layout: Padded) -> Tensor:
        layout = to_device(layout, self.device)
        newest_first = vectors[layout.ids.gather(1, turns_back(layout))]
        cls_embedding = self.context_encoder.get_input_embeddings().weight[self.cls_token]
        inputs = torch.cat([cls_embedding.expand(len(newest_first), 1, -1), _TURN_SCALE * newest_first], dim=1)
        context_vectors = self._pooled(self.context_encoder, layout.prepend(0), inputs_embeds=inputs)
        if self.pooling == "mean":
            return context_vectors + newest_first[:, 0]
        return context_vectors

    def nll(self, contexts: Padded, context_vectors: Tensor, z: Tensor, replies: Padded) -> Tensor:
        return self.stack.nll(self._prompt(contexts, z), replies)

    def decoder(self, contexts: Padded, context_vectors: Tensor, z: Tensor) -> Decoder:
        return InjectedDecoder(self.stack, self._prompt(contexts, z))

    def _prompt(self, contexts: Padded, z: Tensor) -> Prompt:
        """As in Optimus, one vector is both the key and the value of a layer's slot."""
        slots = self.memory(z)
        start_tokens = Padded(contexts.ids[:, :1], torch.ones_like(contexts.lengths))
        return Prompt(contexts if self.reads_context else start_tokens, Injection(keys=slots, values=slots))

    def _pooled(self, encoder: PreTrainedModel, rows: Padded, **inputs: Tensor) -> Tensor:
        states = encoder(attention_mask=rows.attention_mask, **inputs).last_hidden_state
        if self.pooling == "mean":
            return layer_norm(rows.mean(states), states.shape[-1:])
        return states[:, 0]
