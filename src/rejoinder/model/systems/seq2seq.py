"""CHVT (Sun et al.), and with both of its latents left out, their Transformer baseline."""

import math

import torch
from torch import Tensor, nn

from rejoinder.model.backbones.seq2seq import Seq2SeqBackbone, Seq2SeqDecoder
from rejoinder.model.batch import Batch, Padded
from rejoinder.model.interface import Evidence, Losses, Reading, System
from rejoinder.model.latents.gaussian import Gaussian, TokenGaussians
from rejoinder.model.objectives.relaxed_kl import relaxed_kl


class Seq2SeqSystem(System):
    backbone: Seq2SeqBackbone

    def __init__(self, backbone: Seq2SeqBackbone, codes: int, gaussian: bool, relaxed_kl_replies: int = 0) -> None:
        super().__init__()
        self.backbone, self.relaxed_kl_replies = backbone, relaxed_kl_replies
        self.code_count, self.needs_code, self.noise_size = codes, codes > 0, backbone.width * gaussian
        self.codes = nn.Embedding(codes, backbone.width) if codes else None  # H in the paper
        self.gaussians = TokenGaussians(backbone.width) if gaussian else None

    def forward(self, batch: Batch) -> Losses:
        contexts, memory = self._encode_contexts(batch)
        terms, winners = {}, None
        if self.gaussians:
            prior, posterior = self._distributions(self.gaussians, batch, contexts, memory)
            terms["kl"] = posterior.kl(prior)
            if self.relaxed_kl_replies:
                terms["relaxed_kl"] = relaxed_kl(terms["kl"], posterior, self.relaxed_kl_replies)
            memory = memory + posterior.sample()[:, None]
        if self.codes:
            winners = self.nll_per_code(batch.replies, memory, contexts.mask).argmin(1)  # self-separation, equation 10
            memory = memory + self.codes(winners)[:, None]
        terms["reply"] = self.backbone.nll(batch.replies, memory, contexts.mask)
        return Losses(terms, nll=terms["reply"] + terms.get("kl", 0) + math.log(self.code_count or 1), codes=winners)

    @torch.no_grad()
    def nll_per_code(self, replies: Padded, memory: Tensor, mask: Tensor) -> Tensor:
        """[replies, K]. Without dropout, whose noise would pick winners at random."""
        self.backbone.eval()
        shifts = self.codes.weight if self.codes else memory.new_zeros(1, 1)
        scores = torch.stack([self.backbone.nll(replies, memory + shift, mask) for shift in shifts], dim=1)
        self.backbone.train(self.training)
        return scores

    def evidence(self, pair: Batch, noise: Tensor) -> Evidence:
        contexts, memory = self._encode_contexts(pair)
        log_ratio, kl = memory.new_zeros(1), memory.new_zeros(())
        if self.gaussians:
            prior, posterior = self._distributions(self.gaussians, pair, contexts, memory)
            z = posterior.sample(noise)
            memory, log_ratio, kl = memory + z[:, None], prior.log_ratio(posterior, z), posterior.kl(prior)[0]
        each_draw = torch.zeros(len(memory), dtype=torch.long, device=self.device)
        scores = -self.nll_per_code(pair.replies.select(each_draw), memory, contexts.mask[each_draw])
        return Evidence(scores, torch.zeros_like(scores[0]).log_softmax(0), log_ratio, kl)

    def read(self, contexts: Padded) -> Reading:
        return _Seq2SeqReading(self, contexts)

    def encode_replies(self, replies: Padded) -> Tensor:
        return replies.mean(self.backbone.encode(replies))

    def _encode_contexts(self, batch: Batch) -> tuple[Padded, Tensor]:
        contexts = Padded(batch.dialogues.ids[batch.rows, : int(batch.starts.max())], batch.starts)
        return contexts, self.backbone.encode(contexts)

    def _distributions(
        self, gaussians: TokenGaussians, batch: Batch, contexts: Padded, memory: Tensor
    ) -> tuple[Gaussian, Gaussian]:
        pairs = Padded(batch.dialogues.ids[batch.rows], batch.starts + batch.replies.lengths)
        return gaussians.prior(memory, contexts), gaussians.posterior(self.backbone.encode(pairs), contexts)


class _Seq2SeqReading(Reading):
    def __init__(self, system: Seq2SeqSystem, contexts: Padded) -> None:
        self.system, self.contexts = system, contexts
        self.memory = system.backbone.encode(contexts)
        if system.codes:
            self.code_log_prior = self.memory.new_zeros(len(self.memory), system.code_count).log_softmax(-1)

    def begin(self, owners: Tensor, codes: Tensor, noise: Tensor) -> None:
        memory = self.memory[owners]
        if self.system.gaussians:
            memory += self.system.gaussians.prior(self.memory, self.contexts).select(owners).sample(noise)[:, None]
        if self.system.codes:
            memory += self.system.codes(codes)[:, None]
        self.decoder = Seq2SeqDecoder(self.system.backbone, memory, self.contexts.mask[owners])

    def log_probs(self) -> tuple[Tensor, Tensor]:
        log_probs = self.system.backbone.logits(self.decoder.states).log_softmax(-1)
        return log_probs, log_probs

    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        self.decoder.advance(rows, tokens)

    def fit(self, reply_vectors: Tensor) -> Tensor:
        """The inner product of the encoder's mean states for context and reply."""
        return self.contexts.mean(self.memory) @ reply_vectors.T
