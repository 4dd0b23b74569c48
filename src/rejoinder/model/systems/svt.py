"""The sequential variational Transformer (Lin et al. 2020): a z for each position, made in the first decoder layer."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from rejoinder.model.backbones.seq2seq import Seq2SeqBackbone, Seq2SeqDecoder
from rejoinder.model.base import DecodingState, Evidence
from rejoinder.model.batch import Batch
from rejoinder.model.decoder import Decoder, SeparateRows
from rejoinder.model.latents.gaussian import Gaussian, GaussianNetwork
from rejoinder.model.layers import activation
from rejoinder.model.losses import BagOfWords
from rejoinder.model.padded import Padded
from rejoinder.model.systems.variational import Encoded, VariationalSystem


class VariationalLayer(nn.Module):
    """A decoder layer with two paths of self-attention: the prior's looks back, and the posterior's sees all.

    Inputs, states and z are all [replies, length, width].
    """

    def __init__(self, width: int, heads: int, positions: int) -> None:
        super().__init__()
        self.positions = nn.Embedding(positions, width)
        nn.init.normal_(self.positions.weight, std=0.02)
        self.looking_back = nn.MultiheadAttention(width, heads, batch_first=True)
        self.seeing_all = nn.MultiheadAttention(width, heads, batch_first=True)
        self.on_context = nn.MultiheadAttention(width, heads, batch_first=True)
        self.input_norm = nn.LayerNorm(width)
        self.own_norm = nn.LayerNorm(width)
        self.context_norm = nn.LayerNorm(width)
        self.feed_forward = nn.Sequential(nn.Linear(2 * width, 4 * width), activation(), nn.Linear(4 * width, width))

    def prior_path(self, inputs: Tensor, memory: Tensor, mask: Tensor) -> Tensor:
        inputs = self._with_positions(inputs)
        is_later = torch.ones(inputs.shape[1], inputs.shape[1], dtype=torch.bool, device=inputs.device).triu(1)
        attended, _ = self.looking_back(inputs, inputs, inputs, attn_mask=is_later, need_weights=False)
        return self._with_context(inputs + attended, memory, mask)

    def posterior_path(self, inputs: Tensor, replies: Padded, memory: Tensor, mask: Tensor) -> Tensor:
        inputs = self._with_positions(inputs)
        attended, _ = self.seeing_all(inputs, inputs, inputs, key_padding_mask=~replies.mask, need_weights=False)
        return self._with_context(inputs + attended, memory, mask)

    def forward(self, states: Tensor, z: Tensor) -> Tensor:
        """Join the prior path's states with z, to give the input of the remaining layers."""
        return states + self.feed_forward(torch.cat([states, z], dim=-1))

    def _with_positions(self, inputs: Tensor) -> Tensor:
        return self.input_norm(inputs + self.positions.weight[: inputs.shape[1]])

    def _with_context(self, states: Tensor, memory: Tensor, mask: Tensor) -> Tensor:
        states = self.own_norm(states)
        attended, _ = self.on_context(states, memory, memory, key_padding_mask=~mask, need_weights=False)
        return self.context_norm(states + attended)


class SvtSystem(VariationalSystem):
    """A reply's latents lie end to end in one vector. Past the reply's end, prior and posterior are the same."""

    has_z_per_token = True

    def __init__(self, backbone: Seq2SeqBackbone, heads: int, reply_tokens: int, bag_of_words: bool) -> None:
        super().__init__()
        width = backbone.width
        self.backbone = backbone
        self.noise_size = reply_tokens * width
        self.layer = VariationalLayer(width, heads, reply_tokens)
        self.prior = GaussianNetwork(width, width, hidden_layers=1)
        self.posterior = GaussianNetwork(width, width, hidden_layers=1)
        self.bag_of_words = BagOfWords(2 * width, backbone.network.config.vocab_size) if bag_of_words else None

    def networks(self) -> list[nn.Module]:
        return [*super().networks(), self.layer]

    def encode(self, batch: Batch) -> Encoded:
        contexts = batch.contexts
        replies = batch.replies
        memory = self.backbone.encode(contexts)
        inputs = self.backbone.inputs(replies)
        prior_states = self.layer.prior_path(inputs, memory, contexts.mask)
        posterior_states = self.layer.posterior_path(inputs, replies, memory, contexts.mask)
        prior = _end_to_end(self.prior(prior_states), replies)
        posterior = _end_to_end(self.posterior(posterior_states), replies)
        return Encoded(prior, posterior, (memory, prior_states))

    def nll(self, batch: Batch, states: tuple[Tensor, ...], z: Tensor) -> Tensor:
        memory, prior_states = states
        inputs = self.layer(prior_states, z.view_as(prior_states))
        return self.backbone.nll(batch.replies, memory, batch.contexts.mask, inputs)

    def further_terms(self, batch: Batch, encoded: Encoded, z: Tensor) -> dict[str, Tensor]:
        if not self.bag_of_words:
            return {}
        _, prior_states = encoded.states
        vectors = torch.cat([prior_states, z.view_as(prior_states)], dim=-1)
        return {"bag_of_words": self.bag_of_words(vectors, batch.replies)}

    def infer(self, batch: Batch) -> Gaussian:
        """Return the posterior in units of each token's prior, as the decoder takes z, padded to the longest reply."""
        prior, posterior, _ = self.encode(batch)
        mean = (posterior.mean - prior.mean) / (prior.log_variance / 2).exp()
        padding = (0, self.noise_size - mean.shape[1])
        return Gaussian(pad(mean, padding), pad(posterior.log_variance - prior.log_variance, padding))

    def evidence(self, pair: Batch, noise: Tensor) -> Evidence:
        return replace(super().evidence(pair, noise), means=None)  # replies differ in how many units they have

    def read(self, contexts: Padded) -> DecodingState:
        memory = self.backbone.encode(contexts)

        def make_decoder(context_index: Tensor, _codes: Tensor, noise: Tensor) -> Decoder:
            return _SvtDecoder(self, memory[context_index], contexts.mask[context_index], noise)

        zeros = memory.new_zeros(len(memory), self.noise_size)
        return SeparateRows(contexts, make_decoder, Gaussian(zeros, zeros))


def _end_to_end(per_token: Gaussian, replies: Padded) -> Gaussian:
    """Flatten [replies, length, width] to [replies, length * width]. At padding it becomes a standard normal."""
    mask = replies.mask[..., None]
    return Gaussian((per_token.mean * mask).flatten(1), (per_token.log_variance * mask).flatten(1))


class _SvtDecoder(Seq2SeqDecoder):
    """The variational layer has no cache, so each step runs it over all the inputs so far."""

    def __init__(self, system: SvtSystem, memory: Tensor, mask: Tensor, noise: Tensor) -> None:
        self.system = system
        self.inputs = memory[:, :0]
        self.noise = noise.unflatten(1, (-1, system.backbone.width))  # [rows, remaining steps, width]
        super().__init__(system.backbone, memory, mask)

    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        self.inputs = self.inputs[rows]
        self.noise = self.noise[rows, 1:]
        super().advance(rows, tokens)

    def feed(self, inputs: Tensor) -> None:
        self.inputs = torch.cat([self.inputs, inputs], dim=1)
        state = self.system.layer.prior_path(self.inputs, self.memory, self.mask)[:, -1:]
        z = self.system.prior(state).sample(self.noise[:, :1])
        super().feed(self.system.layer(state, z))
