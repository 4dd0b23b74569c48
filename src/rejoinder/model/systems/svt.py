"""The sequential variational Transformer (Lin et al. 2020): a z for each position, made in the first decoder layer."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from rejoinder.model.backbones.seq2seq import Seq2SeqBackbone, Seq2SeqDecoder
from rejoinder.model.base import Decoder, DecodingState, Evidence, SeparateRows
from rejoinder.model.batch import Batch
from rejoinder.model.latents.gaussian import Gaussian, GaussianNetwork
from rejoinder.model.layers import activation
from rejoinder.model.losses import BagOfWords
from rejoinder.model.padded import Padded
from rejoinder.model.systems.variational import Encoded, VariationalSystem


class VariationalLayer(nn.Module):
    """A decoder layer with two paths of self-attention: one looks back, and one sees the whole reply."""

    def __init__(self, width: int, heads: int, positions: int) -> None:
        super().__init__()
        self.positions = nn.Embedding(positions, width)
        nn.init.normal_(self.positions.weight, std=0.02)
        self.looking_back, self.seeing_all, self.on_context = (
            nn.MultiheadAttention(width, heads, batch_first=True) for _ in range(3)
        )
        self.input_norm, self.own_norm, self.context_norm = (nn.LayerNorm(width) for _ in range(3))
        self.feed_forward = nn.Sequential(nn.Linear(2 * width, 4 * width), activation(), nn.Linear(4 * width, width))

    def prior_path(self, inputs: Tensor, memory: Tensor, mask: Tensor) -> Tensor:
        inputs = self._placed(inputs)
        later = torch.ones(inputs.shape[1], inputs.shape[1], dtype=torch.bool, device=inputs.device).triu(1)
        seen = self.looking_back(inputs, inputs, inputs, attn_mask=later, need_weights=False)[0]
        return self._with_context(inputs + seen, memory, mask)

    def posterior_path(self, inputs: Tensor, replies: Padded, memory: Tensor, mask: Tensor) -> Tensor:
        inputs = self._placed(inputs)
        seen = self.seeing_all(inputs, inputs, inputs, key_padding_mask=~replies.mask, need_weights=False)[0]
        return self._with_context(inputs + seen, memory, mask)

    def forward(self, states: Tensor, z: Tensor) -> Tensor:
        return states + self.feed_forward(torch.cat([states, z], dim=-1))

    def _placed(self, inputs: Tensor) -> Tensor:
        return self.input_norm(inputs + self.positions.weight[: inputs.shape[1]])

    def _with_context(self, states: Tensor, memory: Tensor, mask: Tensor) -> Tensor:
        states = self.own_norm(states)
        seen = self.on_context(states, memory, memory, key_padding_mask=~mask, need_weights=False)[0]
        return self.context_norm(states + seen)


class SvtSystem(VariationalSystem):
    """A reply's latents lie end to end in one vector. Past its end, prior and posterior are the same."""

    has_z_per_token = True

    def __init__(self, backbone: Seq2SeqBackbone, heads: int, reply_tokens: int, bag_of_words: bool) -> None:
        super().__init__()
        self.backbone, self.noise_size = backbone, reply_tokens * backbone.width
        self.layer = VariationalLayer(backbone.width, heads, reply_tokens)
        self.prior, self.posterior = (GaussianNetwork(backbone.width, backbone.width, 1) for _ in range(2))
        vocabulary = backbone.network.config.vocab_size
        self.bag_of_words = BagOfWords(2 * backbone.width, vocabulary) if bag_of_words else None

    def networks(self) -> list[nn.Module]:
        return [*super().networks(), self.layer]

    def encode(self, batch: Batch) -> Encoded:
        contexts, replies = batch.contexts, batch.replies
        memory, inputs = self.backbone.encode(contexts), self.backbone.inputs(replies)
        states = self.layer.prior_path(inputs, memory, contexts.mask)
        informed = self.layer.posterior_path(inputs, replies, memory, contexts.mask)
        prior, posterior = (
            Gaussian(*((part * replies.mask[..., None]).flatten(1) for part in gaussian))
            for gaussian in (self.prior(states), self.posterior(informed))
        )
        return Encoded(prior, posterior, (memory, states))

    def nll(self, batch: Batch, states: tuple[Tensor, ...], z: Tensor) -> Tensor:
        memory, path = states
        return self.backbone.nll(batch.replies, memory, batch.contexts.mask, self.layer(path, z.view_as(path)))

    def further_terms(self, batch: Batch, encoded: Encoded, z: Tensor) -> dict[str, Tensor]:
        if not self.bag_of_words:
            return {}
        path = encoded.states[1]
        return {"bag_of_words": self.bag_of_words(torch.cat([path, z.view_as(path)], dim=-1), batch.replies)}

    def infer(self, batch: Batch) -> Gaussian:
        """In units of each token's prior, as the decoder takes z, and as long as the longest possible reply's."""
        prior, posterior, _ = self.encode(batch)
        mean = (posterior.mean - prior.mean) / (prior.log_variance / 2).exp()
        padding = (0, self.noise_size - mean.shape[1])
        return Gaussian(pad(mean, padding), pad(posterior.log_variance - prior.log_variance, padding))

    def evidence(self, pair: Batch, noise: Tensor) -> Evidence:
        return replace(super().evidence(pair, noise), means=None)  # replies differ in how many units they have

    def read(self, contexts: Padded) -> DecodingState:
        memory = self.backbone.encode(contexts)

        def start(owners: Tensor, _codes: Tensor, noise: Tensor) -> Decoder:
            return _SvtDecoder(self, memory[owners], contexts.mask[owners], noise)

        zeros = memory.new_zeros(len(memory), self.noise_size)
        return SeparateRows(contexts, start, Gaussian(zeros, zeros))


class _SvtDecoder(Seq2SeqDecoder):
    def __init__(self, system: SvtSystem, memory: Tensor, mask: Tensor, noise: Tensor) -> None:
        self.system, self.written = system, memory[:, :0]
        self.noise = noise.unflatten(1, (-1, system.backbone.width))
        super().__init__(system.backbone, memory, mask)

    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        self.written, self.noise = self.written[rows], self.noise[rows, 1:]
        super().advance(rows, tokens)

    def feed(self, inputs: Tensor) -> None:
        self.written = torch.cat([self.written, inputs], dim=1)
        state = self.system.layer.prior_path(self.written, self.memory, self.mask)[:, -1:]
        super().feed(self.system.layer(state, self.system.prior(state).sample(self.noise[:, :1])))
