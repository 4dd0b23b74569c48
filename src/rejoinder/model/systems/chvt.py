"""Hybrid latents on an encoder-decoder (Sun et al.): CHVT and BART + HLV, and without the latents their baselines."""

import math

import torch
from torch import Tensor, nn

from rejoinder.model.backbones.seq2seq import Seq2SeqBackbone, Seq2SeqDecoder, nll_per_shift
from rejoinder.model.base import DecodingState, Evidence, Losses, SeparateRows, System
from rejoinder.model.batch import Batch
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
        relaxed_kl_replies: int,
        bag_of_words: bool,
        separation_tokens: int,
    ) -> None:
        super().__init__()
        self.backbone, self.scale, self.relaxed_kl_replies = backbone, scale, relaxed_kl_replies
        self.separation_tokens = separation_tokens
        self.code_count, self.needs_code, self.noise_size = codes, codes > 0, backbone.width * gaussian
        self.codes = nn.Embedding(codes, backbone.width) if codes else None  # H in the paper
        self.gaussians = TokenGaussians(backbone.width) if gaussian else None
        self.bag_of_words = BagOfWords(backbone.width, backbone.network.config.vocab_size) if bag_of_words else None

    def forward(self, batch: Batch) -> Losses:
        contexts = batch.contexts
        memory = self.backbone.encode(contexts)
        terms, winners = {}, None
        if self.gaussians:
            prior, posterior = self.gaussians.prior(memory, contexts), self.infer(batch)
            terms["kl"] = posterior.kl(prior)
            if self.relaxed_kl_replies:
                of_all = Gaussian(*(batch.gathered(part.detach()) for part in posterior))
                terms["relaxed_kl"] = relaxed_kl(terms["kl"], of_all, self.relaxed_kl_replies)
            memory = memory + self.scale * posterior.sample(batch.sample_noise(torch.randn, self.noise_size))[:, None]
        if self.codes:
            judged = batch.replies.cut(self.separation_tokens) if self.separation_tokens else batch.replies
            winners = self.nll_per_code(judged, memory, contexts.mask).argmin(1)  # self-separation, equation 10
            memory = memory + self.scale * self.codes(winners)[:, None]
        terms["reply"] = self.backbone.nll(batch.replies, memory, contexts.mask)
        if self.bag_of_words:
            terms["bag_of_words"] = self.bag_of_words(contexts.mean(memory), batch.replies)
        return Losses(terms, nll=terms["reply"] + terms.get("kl", 0) + math.log(self.code_count or 1), codes=winners)

    @torch.no_grad()
    def nll_per_code(self, replies: Padded, memory: Tensor, mask: Tensor) -> Tensor:
        """[replies, K]. Without dropout, whose noise would pick winners at random."""
        self.backbone.eval()
        shifts = self.scale * self.codes.weight if self.codes else memory.new_zeros(1, memory.shape[-1])
        scores = nll_per_shift(self.backbone, replies, memory, mask, shifts)
        self.backbone.train(self.training)
        return scores

    def evidence(self, pair: Batch, noise: Tensor) -> Evidence:
        contexts = pair.contexts
        memory = self.backbone.encode(contexts)
        log_ratio, kl, means = memory.new_zeros(1), memory.new_zeros(()), None
        if self.gaussians:
            prior, posterior = self.gaussians.prior(memory, contexts), self.infer(pair)
            z = posterior.sample(noise)
            memory, means = memory + self.scale * z[:, None], (posterior.mean[0], prior.mean[0])
            log_ratio, kl = prior.log_ratio(posterior, z), posterior.kl(prior)[0]
        each_draw = torch.zeros(len(memory), dtype=torch.long, device=self.device)
        scores = -self.nll_per_code(pair.replies.select(each_draw), memory, contexts.mask[each_draw])
        return Evidence(scores, torch.zeros_like(scores[0]).log_softmax(0), log_ratio, kl, means)

    def read(self, contexts: Padded) -> DecodingState:
        return _Seq2SeqDecodingState(self, contexts)

    def encode_replies(self, replies: Padded) -> Tensor:
        return replies.mean(self.backbone.encode(replies))

    def infer(self, batch: Batch) -> Gaussian:
        """The posterior, for which the encoder reads context and reply together."""
        assert self.gaussians
        return self.gaussians.posterior(self.backbone.encode(batch.pairs), batch.contexts)


class _Seq2SeqDecodingState(SeparateRows):
    def __init__(self, system: Seq2SeqSystem, contexts: Padded) -> None:
        super().__init__(contexts, self._start, codes=system.code_count)
        self.system, self.memory = system, system.backbone.encode(contexts)
        if system.gaussians:
            self.z_prior = system.gaussians.prior(self.memory, contexts)

    def _start(self, owners: Tensor, codes: Tensor, z: Tensor) -> Seq2SeqDecoder:
        system, memory = self.system, self.memory[owners]
        if system.gaussians:
            memory += system.scale * z[:, None]
        if system.codes:
            memory += system.scale * system.codes(codes)[:, None]
        return Seq2SeqDecoder(system.backbone, memory, self.contexts.mask[owners])

    def fit(self, reply_vectors: Tensor) -> Tensor:
        """The inner product of the encoder's mean states for context and reply."""
        return self.contexts.mean(self.memory) @ reply_vectors.T
