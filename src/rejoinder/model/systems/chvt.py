"""Hybrid latents on an encoder-decoder (Sun et al.): CHVT and BART + HLV, and without the latents their baselines.

The hybrid latent is z + H[k], a Gaussian draw plus one of K learned codes. It is added to every position of the
encoder's memory. Each reply trains only the code under which it is likeliest, which the paper calls self-separation.
"""

import math

import torch
from torch import Tensor, nn

from rejoinder.model.backbones.seq2seq import Seq2SeqBackbone, Seq2SeqDecoder, nll_per_shift
from rejoinder.model.base import DecodingState, Evidence, Losses, System
from rejoinder.model.batch import Batch
from rejoinder.model.decoder import SeparateRows
from rejoinder.model.latents.gaussian import Gaussian, TokenGaussians
from rejoinder.model.losses import BagOfWords, relaxed_kl
from rejoinder.model.padded import Padded


class Seq2SeqSystem(System):
    backbone: Seq2SeqBackbone

    def __init__(
        self,
        backbone: Seq2SeqBackbone,
        *,
        codes: int,
        gaussian: bool,
        scale: float,
        first_gain: float,
        relaxed_kl_replies: int,
        bag_of_words: bool,
        separation_tokens: int,
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.scale = scale  # the factor on z + H[k]
        self.relaxed_kl_replies = relaxed_kl_replies  # n in equation 13, or 0 for the plain KL
        self.separation_tokens = separation_tokens  # how many of a reply's tokens pick its code, or 0 for all
        self.code_count = codes
        self.needs_code = codes > 0
        self.noise_size = backbone.width if gaussian else 0
        self.codes = nn.Embedding(codes, backbone.width) if codes else None  # H in the paper, [K, width]
        self.gaussians = TokenGaussians(backbone.width, first_gain) if gaussian else None  # prior and posterior
        self.bag_of_words = BagOfWords(backbone.width, backbone.network.config.vocab_size) if bag_of_words else None

    def forward(self, batch: Batch) -> Losses:
        contexts = batch.contexts
        memory = self.backbone.encode(contexts)  # [replies, length, width]
        terms = {}

        if self.gaussians:
            prior = self.gaussians.prior(memory, contexts)
            posterior = self.infer(batch)
            terms["kl"] = posterior.kl(prior)
            if self.relaxed_kl_replies:
                whole_posterior = Gaussian(*(batch.gathered(part.detach()) for part in posterior))
                terms["relaxed_kl"] = relaxed_kl(terms["kl"], whole_posterior, self.relaxed_kl_replies)
            z = posterior.sample(batch.sample_noise(torch.randn, self.noise_size))  # [replies, width]
            memory = self.add_latent(memory, z)

        best_codes = None
        if self.codes:  # self-separation, equation 10
            judged = batch.replies.cut(self.separation_tokens) if self.separation_tokens else batch.replies
            best_codes = self.nll_per_code(judged, memory, contexts.mask).argmin(1)
            memory = self.add_latent(memory, self.codes(best_codes))

        terms["reply"] = self.backbone.nll(batch.replies, memory, contexts.mask)
        if self.bag_of_words:
            terms["bag_of_words"] = self.bag_of_words(contexts.mean(memory), batch.replies)
        nll_bound = terms["reply"] + terms.get("kl", 0) + math.log(self.code_count or 1)
        return Losses(terms, nll=nll_bound, codes=best_codes)

    def infer(self, batch: Batch) -> Gaussian:
        """Return the posterior, for which the encoder reads the context and the reply together."""
        assert self.gaussians
        return self.gaussians.posterior(self.backbone.encode(batch.pairs), batch.contexts)

    def add_latent(self, memory: Tensor, latent: Tensor) -> Tensor:
        """Add z or H[k], [rows, width], to every position of the memory (equations 6 to 9)."""
        return memory + self.scale * latent[:, None]

    @torch.no_grad()
    def nll_per_code(self, replies: Padded, memory: Tensor, mask: Tensor) -> Tensor:
        """Score each reply under each code, as [replies, K]. Dropout is off, since it would pick codes at random."""
        self.backbone.eval()
        shifts = self.scale * self.codes.weight if self.codes else memory.new_zeros(1, memory.shape[-1])
        nll = nll_per_shift(self.backbone, replies, memory, mask, shifts)
        self.backbone.train(self.training)
        return nll

    def evidence(self, pair: Batch, noise: Tensor) -> Evidence:
        contexts = pair.contexts
        memory = self.backbone.encode(contexts)
        if not self.gaussians:
            return Evidence.without_z(-self.nll_per_code(pair.replies, memory, contexts.mask))
        prior = self.gaussians.prior(memory, contexts)
        posterior = self.infer(pair)
        z = posterior.sample(noise)
        draws = pair.repeated(len(z))
        nll = self.nll_per_code(draws.replies, self.add_latent(memory, z), draws.contexts.mask)
        return Evidence.with_gaussian(-nll, prior, posterior, z)

    def read(self, contexts: Padded) -> DecodingState:
        return _Seq2SeqDecodingState(self, contexts)

    def encode_replies(self, replies: Padded) -> Tensor:
        return replies.mean(self.backbone.encode(replies))


class _Seq2SeqDecodingState(SeparateRows):
    def __init__(self, system: Seq2SeqSystem, contexts: Padded) -> None:
        super().__init__(contexts, self._make_decoder, codes=system.code_count)
        self.system = system
        self.memory = system.backbone.encode(contexts)
        if system.gaussians:
            self.z_prior = system.gaussians.prior(self.memory, contexts)

    def _make_decoder(self, context_index: Tensor, codes: Tensor, z: Tensor) -> Seq2SeqDecoder:
        system = self.system
        memory = self.memory[context_index]
        if system.gaussians:
            memory = system.add_latent(memory, z)
        if system.codes:
            memory = system.add_latent(memory, system.codes(codes))
        return Seq2SeqDecoder(system.backbone, memory, self.contexts.mask[context_index])

    def fit(self, reply_vectors: Tensor) -> Tensor:
        """The score is the inner product of the encoder's mean states for the context and for the reply."""
        return self.contexts.mean(self.memory) @ reply_vectors.T
