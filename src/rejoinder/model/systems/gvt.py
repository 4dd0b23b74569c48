"""The global variational Transformer (Lin et al. 2020): one z, added to the decoder's start token."""

import copy

import torch
from torch import Tensor
from torch.nn.functional import pad

from rejoinder.model.backbones.seq2seq import Seq2SeqBackbone, Seq2SeqDecoder
from rejoinder.model.base import DecodingState
from rejoinder.model.batch import Batch
from rejoinder.model.decoder import Decoder, SeparateRows
from rejoinder.model.latents.gaussian import GaussianNetwork
from rejoinder.model.losses import BagOfWords
from rejoinder.model.padded import Padded
from rejoinder.model.systems.variational import Encoded, VariationalSystem


class GvtSystem(VariationalSystem):
    """The start token, which leads every context, serves as [CLS]."""

    def __init__(self, backbone: Seq2SeqBackbone, bag_of_words: bool) -> None:
        super().__init__()
        width = backbone.width
        self.backbone = backbone
        self.noise_size = width
        encoder = backbone.network.get_encoder()
        embeddings = encoder.get_input_embeddings()
        self.reply_encoder = copy.deepcopy(encoder, {id(embeddings): embeddings})  # the embeddings stay shared
        self.prior = GaussianNetwork(width, width, hidden_layers=2)
        self.posterior = GaussianNetwork(2 * width, width, hidden_layers=2)
        self.bag_of_words = BagOfWords(2 * width, embeddings.num_embeddings) if bag_of_words else None

    def encode(self, batch: Batch) -> Encoded:
        memory = self.backbone.encode(batch.contexts)
        replies = batch.replies.prepend(self.backbone.start)
        output = self.reply_encoder(input_ids=replies.ids, attention_mask=replies.attention_mask)
        reply_vectors = output.last_hidden_state[:, 0]
        return Encoded(self.prior(memory[:, 0]), self.posterior(memory[:, 0], reply_vectors), (memory,))

    def inputs(self, replies: Padded, z: Tensor) -> Tensor:
        """Return the decoder's input embeddings, with z added to the first of each row."""
        return self.backbone.inputs(replies) + pad(z[:, None], (0, 0, 0, replies.ids.shape[1] - 1))

    def nll(self, batch: Batch, states: tuple[Tensor, ...], z: Tensor) -> Tensor:
        (memory,) = states
        return self.backbone.nll(batch.replies, memory, batch.contexts.mask, self.inputs(batch.replies, z))

    def further_terms(self, batch: Batch, encoded: Encoded, z: Tensor) -> dict[str, Tensor]:
        if not self.bag_of_words:
            return {}
        (memory,) = encoded.states
        return {"bag_of_words": self.bag_of_words(torch.cat([memory[:, 0], z], dim=-1), batch.replies)}

    def read(self, contexts: Padded) -> DecodingState:
        memory = self.backbone.encode(contexts)

        def make_decoder(context_index: Tensor, _codes: Tensor, z: Tensor) -> Decoder:
            return Seq2SeqDecoder(self.backbone, memory[context_index], contexts.mask[context_index], shift=z)

        return SeparateRows(contexts, make_decoder, self.prior(memory[:, 0]))
