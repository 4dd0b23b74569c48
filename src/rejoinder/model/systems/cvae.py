"""The CVAE of Dai et al. with its contrastive loss, and on a recurrent backbone that of Zhao et al. (2017)."""

import torch
from torch import Tensor, nn

from rejoinder.model.backbones.hierarchical import HierarchicalBackbone
from rejoinder.model.backbones.recurrent import RecurrentBackbone
from rejoinder.model.base import Decoder, DecodingState, SeparateRows
from rejoinder.model.batch import Batch
from rejoinder.model.latents.gaussian import Gaussian, GaussianNetwork
from rejoinder.model.losses import BagOfWords, contrastive_loss
from rejoinder.model.padded import Padded
from rejoinder.model.systems.variational import Encoded, VariationalSystem

_CONTEXT_GAIN, _REPLY_GAIN = 4.0, 2.0  # the first sizes of their parts of z, against noise of size 1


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
        self.backbone, self.noise_size, self.kl_threshold = backbone, size, kl_threshold
        self.recurrent = isinstance(backbone, RecurrentBackbone)
        self.prior = GaussianNetwork(backbone.context_size, size, hidden_layers=int(self.recurrent))  # e_c
        self.posterior = GaussianNetwork(backbone.context_size + backbone.turn_size, size, hidden_layers=0)  # e_r
        self.residual = residual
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
        prior, correction = self.prior.output, self.posterior.output
        for weight in (*prior.parameters(), *correction.parameters()):
            weight.zero_()
        split, contexts, turns = self.noise_size // 4, self.backbone.context_size, self.backbone.turn_size
        prior.weight[split : self.noise_size].normal_(std=_CONTEXT_GAIN / contexts**0.5)
        correction.weight[:split, contexts:].normal_(std=_REPLY_GAIN / turns**0.5)

    def networks(self) -> list[nn.Module]:
        return [self.backbone] if self.recurrent else super().networks()

    def encode(self, batch: Batch) -> Encoded:
        texts = batch.on_host
        negatives = [] if texts.negatives is None else [texts.negatives]
        contexts, replies, *mined = self.backbone.summarise_with(texts.contexts, texts.replies, *negatives)
        prior, posterior = self.prior(contexts), self.posterior(contexts, replies)
        if self.residual:
            posterior = Gaussian(prior.mean + posterior.mean, prior.log_variance + posterior.log_variance)
        return Encoded(
            prior, posterior, (contexts, replies, *(each.unflatten(0, (len(replies), -1)) for each in mined))
        )

    def nll(self, batch: Batch, states: tuple[Tensor, ...], z: Tensor) -> Tensor:
        return self.backbone.nll(batch.contexts, states[0], z, batch.replies)

    def further_terms(self, batch: Batch, encoded: Encoded, z: Tensor) -> dict[str, Tensor]:
        (contexts, replies, *negatives), terms = encoded.states, {}
        if self.kl_threshold:
            terms["relaxed_kl"] = (encoded.posterior.kl_per_unit(encoded.prior) - self.kl_threshold).relu().sum(-1)
        if self.bag_of_words:
            terms["bag_of_words"] = self.bag_of_words(torch.cat([contexts, z], dim=-1), batch.replies)
        if self.predictor:  # equation 7: z comes from the prior, which has not seen the reply
            from_prior = encoded.prior.sample(batch.sample_noise(torch.randn, self.noise_size))
            predicted = self.predict(from_prior)
            mined = (negatives[0] * predicted[:, None]).sum(-1) if negatives else None
            terms["contrastive"] = contrastive_loss((predicted @ batch.gathered(replies).T).float(), batch, mined)
        return terms

    def predict(self, z: Tensor) -> Tensor:
        """The vector whose inner product with a reply's is the contrastive score."""
        assert self.predictor
        return self.predictor(z).float() / self.backbone.turn_size**0.5

    def read(self, contexts: Padded) -> DecodingState:
        return _CvaeDecodingState(self, contexts)


class _CvaeDecodingState(SeparateRows):
    z_prior: Gaussian

    def __init__(self, system: CvaeSystem, contexts: Padded) -> None:
        self.system, self.summaries = system, system.backbone.summarise(contexts)
        super().__init__(contexts, self._start, system.prior(self.summaries))

    def _start(self, owners: Tensor, _codes: Tensor, z: Tensor) -> Decoder:
        return self.system.backbone.decoder(self.contexts.select(owners), self.summaries[owners], z)

    def contrastive_scores(self, replies: Padded) -> Tensor | None:
        """At the prior's mean."""
        if not self.system.predictor:
            return None
        return self.system.predict(self.z_prior.mean) @ self.system.backbone.encode_turns(replies).T
