"""The everyday system: a causal model, steered by codes and optionally a Gaussian, with a contrastive score."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import nll_loss

from rejoinder.model.backbones.causal import CausalBackbone, CausalDecoder, CopySource
from rejoinder.model.base import DecodingState, Evidence, Losses, System
from rejoinder.model.batch import Batch
from rejoinder.model.constants import NO_CODE
from rejoinder.model.latents import codes as reply_encoder
from rejoinder.model.latents.codes import CodePrior, Steering
from rejoinder.model.latents.gaussian import Gaussian, GaussianLatent
from rejoinder.model.losses import Contrast
from rejoinder.model.padded import Padded

_CODES_AT_ONCE = 8  # when scoring a reply under all of them, since each needs [tokens, vocabulary] logits


class _Pass(NamedTuple):
    """The backbone's states before each reply, where they predict its tokens, and after it."""

    before: Tensor
    during: Tensor
    after: Tensor
    places: CopySource
    owners: Tensor  # the reply that each token belongs to
    targets: Tensor


class DiscreteLatent(nn.Module):
    """Everything that codes add to the backbone."""

    def __init__(self, width: int, codes: int, noise_size: int) -> None:
        super().__init__()
        self.prior = CodePrior(width, codes)
        self.steering = Steering(width, codes, noise_size)
        self.recogniser = nn.Linear(reply_encoder.SIZE, codes)
        self.wordings = GaussianLatent(width, noise_size) if noise_size else None

    def recognise(self, reply_vectors: Tensor) -> Tensor:
        return self.prior.over_used_codes(self.recogniser(reply_vectors))


class CausalSystem(System):
    backbone: CausalBackbone

    def __init__(self, backbone: CausalBackbone, codes: int, noise_size: int, contrastive: bool) -> None:
        super().__init__()
        self.backbone, self.code_count, self.noise_size = backbone, codes, noise_size
        self.kinds = DiscreteLatent(backbone.width, codes, noise_size) if codes else None
        self.contrast = Contrast(backbone.width, reply_encoder.SIZE) if contrastive else None
        self.reply_encoder = reply_encoder.ReplyEncoder(backbone.width) if codes or contrastive else None

    def forward(self, batch: Batch) -> Losses:
        seen, vectors = self._run(batch), self.encode_replies(batch.replies)
        terms = self._terms_with_codes(self.kinds, batch, seen) if self.kinds else {"reply": self._nll(seen)}
        if self.kinds:
            terms["prior"] = nll_loss(self.kinds.prior(seen.before), batch.codes, reduction="none")
            terms["recognition"] = nll_loss(self.kinds.recognise(vectors), batch.codes, reduction="none")
        if self.contrast:
            terms["contrastive"] = self.contrast.loss(seen.before, vectors, batch)
        return Losses(terms, nll=terms["reply"], codes=batch.codes if self.kinds else None)

    def _terms_with_codes(self, kinds: DiscreteLatent, batch: Batch, seen: _Pass) -> dict[str, Tensor]:
        terms, z = {}, None
        if kinds.wordings:
            posterior = kinds.wordings.posterior(seen.before, seen.after)
            terms["kl"] = posterior.kl(kinds.wordings.prior(seen.before))
            z = posterior.sample(batch.sample_noise(torch.randn, self.noise_size))[seen.owners]
        steered = kinds.steering(seen.during, batch.codes[seen.owners], z)
        if not self.training:
            return terms | {"reply": self._nll(seen), "coded_reply": self._nll(seen, steered)}
        # The output layer is the dearest part, so each reply trains one of the two terms, at twice the weight.
        coded = batch.sample_noise(torch.rand) < 0.5
        twice = 2 * self._nll(seen, torch.where(coded[seen.owners, None], steered, seen.during))
        return terms | {"reply": twice * ~coded, "coded_reply": twice * coded}

    def evidence(self, pair: Batch, noise: Tensor) -> Evidence:
        seen = self._run(pair)
        log_ratio, kl = seen.before.new_zeros(1), seen.before.new_zeros(())
        if not self.kinds:
            return Evidence(-self._nll(seen)[None], seen.before.new_zeros(1), log_ratio, kl)
        draws: list[Tensor | None] = [None]
        means = None
        if wordings := self.kinds.wordings:
            prior, posterior = wordings.prior(seen.before), wordings.posterior(seen.before, seen.after)
            z = posterior.sample(noise)
            draws, log_ratio, kl = list(z), prior.log_ratio(posterior, z), posterior.kl(prior)[0]
            means = posterior.mean[0], prior.mean[0]
        scores, length = [], len(seen.during)
        for draw in draws:
            for codes in torch.arange(self.code_count, device=self.device).split(_CODES_AT_ONCE):
                tokens = torch.arange(length, device=self.device).repeat(len(codes))
                states = self.kinds.steering(seen.during, codes[:, None], draw).flatten(0, 1)
                nll = self.backbone.nll(states, seen.places.select(tokens), pair.replies.ids[0, tokens])
                scores.append(-nll.view(len(codes), length).sum(1))
        code_log_prior = self.kinds.prior(seen.before)[0]
        return Evidence(torch.cat(scores).view(len(draws), -1), code_log_prior, log_ratio, kl, means)

    def read(self, contexts: Padded) -> DecodingState:
        return _CausalDecodingState(self, contexts)

    def infer(self, batch: Batch) -> Gaussian:
        assert self.kinds and self.kinds.wordings
        seen = self._run(batch)
        return self.kinds.wordings.posterior(seen.before, seen.after)

    def recognise(self, reply_vectors: Tensor) -> Tensor | None:
        return self.kinds.recognise(reply_vectors).argmax(-1) if self.kinds else None

    def intents(self) -> Tensor | None:
        return self.kinds.prior.intents if self.kinds else None

    def encode_replies(self, replies: Padded) -> Tensor:
        if self.reply_encoder is None:
            return super().encode_replies(replies)
        return self.reply_encoder(self.backbone.embed(replies.ids), replies)

    def _run(self, batch: Batch) -> _Pass:
        ids = batch.dialogues.ids
        states = self.backbone.states(ids)
        reply, offset = batch.replies.mask.nonzero_static(size=batch.reply_tokens).unbind(1)
        rows, starts = batch.rows[reply], batch.starts[reply]
        return _Pass(
            before=states[batch.rows, batch.starts - 1],
            during=states[rows, starts - 1 + offset],
            after=states[batch.rows, batch.starts - 1 + batch.replies.lengths],
            places=CopySource(
                self.backbone.keys(ids, states), ids, rows, starts, ids[rows, starts - 1 + offset], ids.shape[1]
            ),
            owners=reply,
            targets=ids[rows, starts + offset],
        )

    def _nll(self, seen: _Pass, steered: Tensor | None = None) -> Tensor:
        each = self.backbone.nll(seen.during if steered is None else steered, seen.places, seen.targets)
        return each.new_zeros(len(seen.before)).index_add(0, seen.owners, each)


class _CausalDecodingState(DecodingState):
    def __init__(self, system: CausalSystem, contexts: Padded) -> None:
        self.system = system
        self.decoder = CausalDecoder(system.backbone, contexts)
        if system.kinds:
            self.code_log_prior = system.kinds.prior(self.decoder.context_states)
            if wordings := system.kinds.wordings:
                self.z_prior = wordings.prior(self.decoder.context_states)

    def begin_at(self, owners: Tensor, codes: Tensor, z: Tensor) -> None:
        self.decoder.begin(owners)
        self.codes, self.z = codes, z

    def log_probs(self) -> tuple[Tensor, Tensor]:
        backbone, states, places = self.system.backbone, self.decoder.states, self.decoder.places
        plain, coded = backbone.log_probs(states, places), self.codes != NO_CODE
        if not (self.system.kinds and coded.any()):
            return plain, plain
        steered = self.system.kinds.steering(states[coded], self.codes[coded], self.z[coded])
        return plain.index_put((coded,), backbone.log_probs(steered, places.select(coded))), plain

    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        self.decoder.advance(rows, tokens)
        self.codes, self.z = self.codes[rows], self.z[rows]

    def fit(self, reply_vectors: Tensor) -> Tensor:
        contexts = self.decoder.context_states
        if self.system.contrast is None:
            return contexts.new_zeros(len(contexts), len(reply_vectors))
        return self.system.contrast(contexts, reply_vectors)

    def contrastive_scores(self, replies: Padded) -> Tensor | None:
        return self.fit(self.system.encode_replies(replies)) if self.system.contrast else None
