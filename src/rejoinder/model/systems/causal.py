"""The everyday system: a causal model, steered by codes and optionally a Gaussian, with a contrastive score.

Its codes are clusters of replies, which the batch supplies. Its ONNX twin is `engine.onnx_engine.OnnxEngine`.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import nll_loss

from rejoinder.model.backbones.causal import CausalBackbone, CausalDecoder, CopySource
from rejoinder.model.base import DecodingState, Evidence, Losses, System
from rejoinder.model.batch import Batch
from rejoinder.model.constants import NO_CODE
from rejoinder.model.latents.codes import REPLY_VECTOR_SIZE, DiscreteLatent, ReplyEncoder
from rejoinder.model.latents.gaussian import Gaussian
from rejoinder.model.losses import Contrast
from rejoinder.model.padded import Padded

_CODES_AT_ONCE = 8  # when scoring a reply under all of them, since each needs [tokens, vocabulary] logits


class _ReplyStates(NamedTuple):
    """What one pass over a batch's dialogues gives for its replies, whose tokens lie end to end."""

    before: Tensor  # [replies, width]: the state at the end of the context
    during: Tensor  # [tokens, width]: the state that predicts each token
    after: Tensor  # [replies, width]: the state at the end of the reply
    copy_source: CopySource
    reply_index: Tensor  # [tokens]: the reply that each token belongs to
    targets: Tensor  # [tokens]


class CausalSystem(System):
    backbone: CausalBackbone

    def __init__(self, backbone: CausalBackbone, codes: int, noise_size: int, contrastive: bool) -> None:
        super().__init__()
        self.backbone = backbone
        self.code_count = codes
        self.noise_size = noise_size
        self.kinds = DiscreteLatent(backbone.width, codes, noise_size) if codes else None
        self.contrast = Contrast(backbone.width, REPLY_VECTOR_SIZE) if contrastive else None
        self.reply_encoder = ReplyEncoder(backbone.width) if codes or contrastive else None

    def forward(self, batch: Batch) -> Losses:
        states = self._reply_states(batch)
        reply_vectors = self.encode_replies(batch.replies)
        if self.kinds:
            terms = self._terms_with_codes(self.kinds, batch, states)
            terms["prior"] = nll_loss(self.kinds.prior(states.before), batch.codes, reduction="none")
            terms["recognition"] = nll_loss(self.kinds.recognise(reply_vectors), batch.codes, reduction="none")
        else:
            terms = {"reply": self._nll(states)}
        if self.contrast:
            terms["contrastive"] = self.contrast.loss(states.before, reply_vectors, batch)
        return Losses(terms, nll=terms["reply"], codes=batch.codes if self.kinds else None)

    def _terms_with_codes(self, latent: DiscreteLatent, batch: Batch, states: _ReplyStates) -> dict[str, Tensor]:
        """Return each reply's loss without its latents ("reply") and with them ("coded_reply"), and any KL."""
        terms = {}
        z = None
        if latent.wordings:
            posterior = latent.wordings.posterior(states.before, states.after)
            terms["kl"] = posterior.kl(latent.wordings.prior(states.before))
            z = posterior.sample(batch.sample_noise(torch.randn, self.noise_size))[states.reply_index]
        steered = latent.steering(states.during, batch.codes[states.reply_index], z)
        if not self.training:
            return terms | {"reply": self._nll(states), "coded_reply": self._nll(states, steered)}
        # The output layer is the dearest part, so each reply trains one of the two terms, at twice the weight.
        is_coded = batch.sample_noise(torch.rand) < 0.5
        doubled = 2 * self._nll(states, torch.where(is_coded[states.reply_index, None], steered, states.during))
        return terms | {"reply": doubled.where(~is_coded, 0), "coded_reply": doubled.where(is_coded, 0)}

    def evidence(self, pair: Batch, noise: Tensor) -> Evidence:
        states = self._reply_states(pair)
        if not self.kinds:
            return Evidence.without_z(-self._nll(states)[None])
        code_log_prior = self.kinds.prior(states.before)[0]
        if not self.kinds.wordings:
            return Evidence.without_z(-self._nll_per_code(self.kinds, states, None)[None], code_log_prior)
        prior = self.kinds.wordings.prior(states.before)
        posterior = self.kinds.wordings.posterior(states.before, states.after)
        z = posterior.sample(noise)
        nll = torch.stack([self._nll_per_code(self.kinds, states, draw) for draw in z])
        return Evidence.with_gaussian(-nll, prior, posterior, z, code_log_prior)

    def read(self, contexts: Padded) -> DecodingState:
        return _CausalDecodingState(self, contexts)

    def infer(self, batch: Batch) -> Gaussian:
        assert self.kinds and self.kinds.wordings
        states = self._reply_states(batch)
        return self.kinds.wordings.posterior(states.before, states.after)

    def recognise(self, reply_vectors: Tensor) -> Tensor | None:
        return self.kinds.recognise(reply_vectors).argmax(-1) if self.kinds else None

    def intents(self) -> Tensor | None:
        return self.kinds.prior.intents if self.kinds else None

    def encode_replies(self, replies: Padded) -> Tensor:
        if self.reply_encoder is None:
            return super().encode_replies(replies)
        return self.reply_encoder(self.backbone.embed(replies.ids), replies)

    def _reply_states(self, batch: Batch) -> _ReplyStates:
        ids = batch.dialogues.ids
        states = self.backbone.states(ids)
        reply_index, offsets = batch.replies.mask.nonzero_static(size=batch.reply_tokens).unbind(1)
        rows = batch.rows[reply_index]
        starts = batch.starts[reply_index]
        columns = starts + offsets
        return _ReplyStates(
            before=states[batch.rows, batch.starts - 1],
            during=states[rows, columns - 1],
            after=states[batch.rows, batch.starts - 1 + batch.replies.lengths],
            copy_source=CopySource(
                keys=self.backbone.pointer_keys(ids, states),
                ids=ids,
                rows=rows,
                lengths=starts,
                previous=ids[rows, columns - 1],
                max_tokens=ids.shape[1],
            ),
            reply_index=reply_index,
            targets=ids[rows, columns],
        )

    def _nll(self, states: _ReplyStates, steered: Tensor | None = None) -> Tensor:
        """Return each reply's negative log-likelihood. `steered` takes the place of `states.during`."""
        token_nll = self.backbone.nll(states.during if steered is None else steered, states.copy_source, states.targets)
        return token_nll.new_zeros(len(states.before)).index_add(0, states.reply_index, token_nll)

    def _nll_per_code(self, latent: DiscreteLatent, states: _ReplyStates, z: Tensor | None) -> Tensor:
        """Score a single reply under one z and each code, as [K]."""
        length = len(states.during)
        parts = []
        for codes in torch.arange(self.code_count, device=self.device).split(_CODES_AT_ONCE):
            tokens = torch.arange(length, device=self.device).repeat(len(codes))
            steered = latent.steering(states.during, codes[:, None], z).flatten(0, 1)
            token_nll = self.backbone.nll(steered, states.copy_source.select(tokens), states.targets[tokens])
            parts.append(token_nll.view(len(codes), length).sum(1))
        return torch.cat(parts)


class _CausalDecodingState(DecodingState):
    def __init__(self, system: CausalSystem, contexts: Padded) -> None:
        self.system = system
        self.decoder = CausalDecoder(system.backbone, contexts)
        if system.kinds:
            self.code_log_prior = system.kinds.prior(self.decoder.context_states)
            if system.kinds.wordings:
                self.z_prior = system.kinds.wordings.prior(self.decoder.context_states)

    def begin_at(self, context_index: Tensor, codes: Tensor, z: Tensor) -> None:
        self.decoder.begin(context_index)
        self.codes = codes
        self.z = z

    def log_probs(self) -> tuple[Tensor, Tensor]:
        backbone = self.system.backbone
        states = self.decoder.states
        source = self.decoder.copy_source
        unsteered = backbone.log_probs(states, source)
        is_coded = self.codes != NO_CODE
        if not (self.system.kinds and is_coded.any()):
            return unsteered, unsteered
        steered_states = self.system.kinds.steering(states[is_coded], self.codes[is_coded], self.z[is_coded])
        steered = backbone.log_probs(steered_states, source.select(is_coded))
        return unsteered.index_put((is_coded,), steered), unsteered

    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        self.decoder.advance(rows, tokens)
        self.codes = self.codes[rows]
        self.z = self.z[rows]

    def fit(self, reply_vectors: Tensor) -> Tensor:
        context_states = self.decoder.context_states
        if self.system.contrast is None:
            return context_states.new_zeros(len(context_states), len(reply_vectors))
        return self.system.contrast(context_states, reply_vectors)

    def contrastive_scores(self, replies: Padded) -> Tensor | None:
        return self.fit(self.system.encode_replies(replies)) if self.system.contrast else None
