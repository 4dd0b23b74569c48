"""The CVAE of Dai et al. with its contrastive loss, and on a recurrent backbone that of Zhao et al. (2017).

The ELBO is in `VariationalSystem`. This file adds the prior, the posterior and the other terms of equation 7.
"""

import torch
from torch import Tensor, nn

from rejoinder.model.backbones.hierarchical import HierarchicalBackbone
from rejoinder.model.backbones.recurrent import RecurrentBackbone
from rejoinder.model.base import DecodingState
from rejoinder.model.batch import Batch
from rejoinder.model.decoder import Decoder, SeparateRows
from rejoinder.model.latents.gaussian import Gaussian, GaussianNetwork
from rejoinder.model.losses import BagOfWords, contrastive_loss
from rejoinder.model.padded import Padded
from rejoinder.model.systems.variational import Encoded, VariationalSystem

# The initial sizes of the context's and the reply's parts of z, against noise of size 1.
_CONTEXT_GAIN = 4.0
_REPLY_GAIN = 2.0


class CvaeSystem(VariationalSystem):
    def __init__(
        self,
        backbone: HierarchicalBackbone,
        size: int,
        *,
        contrastive: bool,
        bag_of_words: bool,
        kl_threshold: float,
        residual: bool,
    ) -> None:
        """A `residual` posterior is the prior plus a correction, so z carries the context from the first step."""
        super().__init__()
        self.backbone = backbone
        self.noise_size = size
        self.kl_threshold = kl_threshold  # free bits: the nats that each unit of z may carry at no cost
        self.residual = residual
        self.recurrent = isinstance(backbone, RecurrentBackbone)
        self.prior = GaussianNetwork(backbone.context_size, size, hidden_layers=1 if self.recurrent else 0)  # e_c
        self.posterior = GaussianNetwork(backbone.context_size + backbone.turn_size, size, hidden_layers=0)  # e_r
        if residual:
            self._initialise_apart()
        self.predictor = nn.Linear(size, backbone.turn_size, bias=False) if contrastive else None  # W_k
        self.bag_of_words = BagOfWords(backbone.context_size + size, backbone.vocabulary) if bag_of_words else None

    @torch.no_grad()
    def _initialise_apart(self) -> None:
        """At first, a quarter of z's units carry only the reply and the others only the context, well above the noise.

        A decoder never learns to read a z that begins as noise. And if both began in the same units, each would be
        noise to the other, and training would silence the one that pays off later.
        """
        prior = self.prior.output
        correction = self.posterior.output
        for weight in (*prior.parameters(), *correction.parameters()):
            weight.zero_()
        reply_units = self.noise_size // 4
        context_size = self.backbone.context_size
        prior.weight[reply_units : self.noise_size].normal_(std=_CONTEXT_GAIN / context_size**0.5)
        correction.weight[:reply_units, context_size:].normal_(std=_REPLY_GAIN / self.backbone.turn_size**0.5)

    def networks(self) -> list[nn.Module]:
        return [self.backbone] if self.recurrent else super().networks()

    def encode(self, batch: Batch) -> Encoded:
        """The states are the vectors of the contexts, of the replies, and of any hard negatives.

        Their shapes are [replies, context size], [replies, turn size] and [replies, negatives, turn size].
        """
        texts = batch.on_host
        negatives = [] if texts.negatives is None else [texts.negatives]
        context_vectors, reply_vectors, *mined = self.backbone.encode_together(
            texts.contexts, texts.replies, *negatives
        )
        prior = self.prior(context_vectors)
        posterior = self.posterior(context_vectors, reply_vectors)
        if self.residual:
            posterior = Gaussian(prior.mean + posterior.mean, prior.log_variance + posterior.log_variance)
        mined_by_reply = [vectors.unflatten(0, (len(reply_vectors), -1)) for vectors in mined]
        return Encoded(prior, posterior, (context_vectors, reply_vectors, *mined_by_reply))

    def nll(self, batch: Batch, states: tuple[Tensor, ...], z: Tensor) -> Tensor:
        context_vectors = states[0]
        return self.backbone.nll(batch.contexts, context_vectors, z, batch.replies)

    def further_terms(self, batch: Batch, encoded: Encoded, z: Tensor) -> dict[str, Tensor]:
        terms = {}
        if self.kl_threshold:
            terms["free_bits_kl"] = (encoded.posterior.kl_per_unit(encoded.prior) - self.kl_threshold).relu().sum(-1)
        if self.bag_of_words:
            context_vectors = encoded.states[0]
            terms["bag_of_words"] = self.bag_of_words(torch.cat([context_vectors, z], dim=-1), batch.replies)
        if self.predictor:
            terms["contrastive"] = self._contrastive_loss(batch, encoded)
        return terms

    def _contrastive_loss(self, batch: Batch, encoded: Encoded) -> Tensor:
        """Return the second term of equation 7. Its z comes from the prior, which has not seen the reply."""
        _, reply_vectors, *mined = encoded.states
        z = encoded.prior.sample(batch.sample_noise(torch.randn, self.noise_size))
        predicted = self.predict(z)
        mined_scores = (mined[0] * predicted[:, None]).sum(-1) if mined else None
        scores = (predicted @ batch.gathered(reply_vectors).T).float()
        return contrastive_loss(scores, batch, mined_scores)

    def predict(self, z: Tensor) -> Tensor:
        """Return W_k z, scaled. Its inner product with a reply's vector is the contrastive score."""
        assert self.predictor
        return self.predictor(z).float() / self.backbone.turn_size**0.5

    def read(self, contexts: Padded) -> DecodingState:
        return _CvaeDecodingState(self, contexts)


class _CvaeDecodingState(SeparateRows):
    z_prior: Gaussian

    def __init__(self, system: CvaeSystem, contexts: Padded) -> None:
        self.system = system
        self.context_vectors = system.backbone.encode_contexts(contexts)
        super().__init__(contexts, self._make_decoder, system.prior(self.context_vectors))

    def _make_decoder(self, context_index: Tensor, _codes: Tensor, z: Tensor) -> Decoder:
        return self.system.backbone.decoder(self.contexts.select(context_index), self.context_vectors[context_index], z)

    def contrastive_scores(self, replies: Padded) -> Tensor | None:
        """The scores are taken at the prior's mean."""
        if not self.system.predictor:
            return None
        return self.system.predict(self.z_prior.mean) @ self.system.backbone.encode_turns(replies).T
