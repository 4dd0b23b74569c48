"""The global variational Transformer (Lin et al. 2020): one z, added to the decoder's start token."""

import copy

import torch
from torch import Tensor
from torch.nn.functional import pad

from rejoinder.model.backbones.seq2seq import Seq2SeqBackbone, Seq2SeqDecoder
from rejoinder.model.base import Decoder, DecodingState, SeparateRows
from rejoinder.model.batch import Batch
from rejoinder.model.latents.gaussian import GaussianNetwork
from rejoinder.model.losses import BagOfWords
from rejoinder.model.padded import Padded
from rejoinder.model.systems.variational import Encoded, VariationalSystem


class GvtSystem(VariationalSystem):
    """The start token, which leads every context, serves as [CLS]."""

    def __init__(self, backbone: Seq2SeqBackbone, bag_of_words: bool) -> None:
        super().__init__()
        width, encoder = backbone.width, backbone.network.get_encoder()
        self.backbone, self.noise_size = backbone, width
        words = encoder.get_input_embeddings()
        self.reply_encoder = copy.deepcopy(encoder, {id(words): words})
        self.prior = GaussianNetwork(width, width, hidden_layers=2)
        self.posterior = GaussianNetwork(2 * width, width, hidden_layers=2)
        self.bag_of_words = BagOfWords(2 * width, words.num_embeddings) if bag_of_words else None

    def encode(self, batch: Batch) -> Encoded:
        memory, replies = self.backbone.encode(batch.contexts), batch.replies.prepend(self.backbone.start)
        summaries = self.reply_encoder(input_ids=replies.ids, attention_mask=replies.attention_mask).last_hidden_state[
            :, 0
        ]
        return Encoded(self.prior(memory[:, 0]), self.posterior(memory[:, 0], summaries), (memory,))

    def inputs(self, replies: Padded, z: Tensor) -> Tensor:
        return self.backbone.inputs(replies) + pad(z[:, None], (0, 0, 0, replies.ids.shape[1] - 1))

    def nll(self, batch: Batch, states: tuple[Tensor, ...], z: Tensor) -> Tensor:
        return self.backbone.nll(batch.replies, states[0], batch.contexts.mask, self.inputs(batch.replies, z))

    def further_terms(self, batch: Batch, encoded: Encoded, z: Tensor) -> dict[str, Tensor]:
        if not self.bag_of_words:
            return {}
        return {"bag_of_words": self.bag_of_words(torch.cat([encoded.states[0][:, 0], z], dim=-1), batch.replies)}

    def read(self, contexts: Padded) -> DecodingState:
        memory = self.backbone.encode(contexts)

        def start(owners: Tensor, _codes: Tensor, z: Tensor) -> Decoder:
            return Seq2SeqDecoder(self.backbone, memory[owners], contexts.mask[owners], shift=z)

        return SeparateRows(contexts, start, self.prior(memory[:, 0]))
