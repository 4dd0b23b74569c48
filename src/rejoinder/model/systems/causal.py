"""The everyday system: a causal model, steered by codes and optionally a Gaussian, with a contrastive score."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, nll_loss

from rejoinder.model.backbones.causal import CausalBackbone, CausalDecoder
from rejoinder.model.batch import NO_CODE, Batch, Padded
from rejoinder.model.interface import Evidence, Losses, Reading, System
from rejoinder.model.latents import reply_encoder
from rejoinder.model.latents.gaussian import Wordings
from rejoinder.model.latents.kinds import CodePrior, Steering
from rejoinder.model.objectives.contrastive import Contrast


class Kinds(nn.Module):
    """Everything that codes add to the backbone."""

    def __init__(self, width: int, codes: int, noise_size: int) -> None:
        super().__init__()
        self.prior = CodePrior(width, codes)
        self.steering = Steering(width, codes, noise_size)
        self.recogniser = nn.Linear(reply_encoder.SIZE, codes)
        self.wordings = Wordings(width, noise_size) if noise_size else None

    def recognise(self, reply_vectors: Tensor) -> Tensor:
        return self.prior.over_used_codes(self.recogniser(reply_vectors))


class CausalSystem(System):
    backbone: CausalBackbone

    def __init__(self, backbone: CausalBackbone, codes: int, noise_size: int, contrastive: bool) -> None:
        super().__init__()
        self.backbone, self.code_count, self.noise_size = backbone, codes, noise_size
        self.kinds = Kinds(backbone.width, codes, noise_size) if codes else None
        self.contrast = Contrast(backbone.width, reply_encoder.SIZE) if contrastive else None
        self.reply_encoder = reply_encoder.ReplyEncoder(backbone.width) if codes or contrastive else None

    def forward(self, batch: Batch) -> Losses:
        replies = batch.replies
        before, during, after = self._states(batch)
        terms = {"reply": self._nll(during, replies)}
        vectors = self.encode_replies(replies)
        if self.kinds:
            reply_of_token, z = replies.mask.nonzero()[:, 0], None
            if wordings := self.kinds.wordings:
                posterior = wordings.posterior(before, after)
                terms["kl"], z = posterior.kl(wordings.prior(before)), posterior.sample()[reply_of_token]
            terms["coded_reply"] = self._nll(self.kinds.steering(during, batch.codes[reply_of_token], z), replies)
            terms["prior"] = nll_loss(self.kinds.prior(before), batch.codes, reduction="none")
            terms["recognition"] = nll_loss(self.kinds.recognise(vectors), batch.codes, reduction="none")
        if self.contrast:
            terms["contrastive"] = self.contrast.loss(before, vectors, replies)
        return Losses(terms, nll=terms["reply"], codes=batch.codes if self.kinds else None)

    def evidence(self, pair: Batch, noise: Tensor) -> Evidence:
        before, during, after = self._states(pair)
        log_ratio, kl = before.new_zeros(1), before.new_zeros(())
        if not self.kinds:
            return Evidence(-self._nll(during, pair.replies)[None], before.new_zeros(1), log_ratio, kl)
        draws: list[Tensor | None] = [None]
        if wordings := self.kinds.wordings:
            prior, posterior = wordings.prior(before), wordings.posterior(before, after)
            z = posterior.sample(noise)
            draws, log_ratio, kl = list(z), prior.log_ratio(posterior, z), posterior.kl(prior)[0]
        codes = torch.arange(self.code_count, device=self.device)
        tokens = pair.replies.ids[0]
        scores = [
            self.backbone.logits(self.kinds.steering(during, some[:, None], draw)).log_softmax(-1)
            .gather(-1, tokens.expand(len(some), -1)[..., None]).sum((1, 2))
            for draw in draws
            for some in codes.split(8)  # a few codes at a time, since each needs [tokens, vocabulary] logits
        ]  # fmt: skip
        return Evidence(torch.cat(scores).view(len(draws), -1), self.kinds.prior(before)[0], log_ratio, kl)

    def read(self, contexts: Padded) -> Reading:
        return _CausalReading(self, contexts)

    def recognise(self, reply_vectors: Tensor) -> Tensor | None:
        return self.kinds.recognise(reply_vectors).argmax(-1) if self.kinds else None

    def intents(self) -> Tensor | None:
        return self.kinds.prior.intents if self.kinds else None

    def encode_replies(self, replies: Padded) -> Tensor:
        if self.reply_encoder is None:
            return torch.zeros(len(replies.ids), 0, device=self.device)
        return self.reply_encoder(self.backbone.embed(replies.ids), replies)

    def _states(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """The state before each reply, those that predict its tokens, and the state after it."""
        states = self.backbone.states(batch.dialogues.ids)
        reply, offset = batch.replies.mask.nonzero().unbind(1)
        last_of_context = batch.starts - 1
        return (
            states[batch.rows, last_of_context],
            states[batch.rows[reply], last_of_context[reply] + offset],
            states[batch.rows, last_of_context + batch.replies.lengths],
        )

    def _nll(self, states: Tensor, replies: Padded) -> Tensor:
        return replies.total(cross_entropy(self.backbone.logits(states), replies.ids[replies.mask], reduction="none"))


class _CausalReading(Reading):
    def __init__(self, system: CausalSystem, contexts: Padded) -> None:
        self.system = system
        self.decoder = CausalDecoder(system.backbone, contexts)
        if system.kinds:
            self.code_log_prior = system.kinds.prior(self.decoder.context_states)

    def begin(self, owners: Tensor, codes: Tensor, noise: Tensor) -> None:
        self.decoder.begin(owners)
        self.codes, self.z = codes, noise
        if self.system.kinds and (wordings := self.system.kinds.wordings):
            self.z = wordings.prior(self.decoder.states).sample(noise)

    def log_probs(self) -> tuple[Tensor, Tensor]:
        states, coded = self.decoder.states, self.codes != NO_CODE
        if self.system.kinds and coded.any():
            states = torch.cat([states, self.system.kinds.steering(states[coded], self.codes[coded], self.z[coded])])
        plain, steered = self.system.backbone.logits(states).log_softmax(-1).tensor_split([len(coded)])
        return plain.index_put((coded,), steered) if len(steered) else plain, plain

    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        self.decoder.advance(rows, tokens)
        self.codes, self.z = self.codes[rows], self.z[rows]

    def fit(self, reply_vectors: Tensor) -> Tensor:
        contexts = self.decoder.context_states
        if self.system.contrast is None:
            return contexts.new_zeros(len(contexts), len(reply_vectors))
        return self.system.contrast(contexts, reply_vectors)
