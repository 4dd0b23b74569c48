"""The open-chat system. A reply's code is its act, which the backbone reads as a token before the reply.

That is Sun et al.'s discrete latent H[k]. A fit score, trained against hard negatives as in Dai et al., gives the
log-odds that a reply can be sent.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, softplus

from rejoinder.model.backbones.branches import Branches, branch_states
from rejoinder.model.backbones.causal import CausalBackbone, CausalDecoder
from rejoinder.model.base import DecodingState, Evidence, Losses, System
from rejoinder.model.batch import ACCEPTED, HURTS, UNJUDGED, Batch
from rejoinder.model.constants import FIT_LIKELIHOOD_WEIGHT, NO_CODE
from rejoinder.model.latents import codes as reply_encoder
from rejoinder.model.losses import Contrast
from rejoinder.model.padded import Padded

_HEAD_GAIN = 0.5  # so that one step of Adam moves a wide head's output by well under a nat
_HURT_WEIGHT = 5.0  # showing a hurtful reply costs as much as showing this many odd ones
_CONTENDERS = 3  # acts among which self-separation chooses for a reply


class _Scores(NamedTuple):
    before: Tensor  # the state at the end of each reply's context
    nll: Tensor
    fit: Tensor


def _head(width: int, outputs: int) -> nn.Sequential:
    norm, linear = nn.LayerNorm(width), nn.Linear(width, outputs)
    nn.init.constant_(norm.weight, _HEAD_GAIN)
    return nn.Sequential(norm, linear)


class ActLatent(nn.Module):
    overlap: Tensor  # [acts, acts]: how often two sendable replies of these acts do the same thing

    def __init__(self, cue_embeddings: Tensor) -> None:
        super().__init__()
        count, width = cue_embeddings.shape
        self.embeddings = nn.Parameter(cue_embeddings.detach().float().clone())
        self.prior = _head(width, count)
        self.recogniser = nn.Linear(reply_encoder.SIZE, count)
        self.register_buffer("overlap", torch.eye(count))


class ActSystem(System):
    backbone: CausalBackbone
    needs_code = True

    def __init__(self, backbone: CausalBackbone, cue_tokens: Sequence[int]) -> None:
        super().__init__()
        self.backbone, self.code_count = backbone, len(cue_tokens)
        self.acts = ActLatent(backbone.embed(torch.tensor(cue_tokens)))
        self.fit_head = _head(backbone.width, 1)
        # Cheap vectors of replies, which shortlist a long list of approved ones and tell a given reply's act.
        self.reply_encoder = reply_encoder.ReplyEncoder(backbone.width)
        self.contrast = Contrast(backbone.width, reply_encoder.SIZE)

    def forward(self, batch: Batch) -> Losses:
        """Written replies train the generator and the prior. Judged ones train the fit score."""
        vectors = self.encode_replies(batch.replies)
        act_logits = self.acts.recogniser(vectors).float()
        verdicts = torch.full_like(batch.codes, UNJUDGED) if batch.verdicts is None else batch.verdicts
        written, judged = verdicts == UNJUDGED, verdicts != UNJUDGED
        codes = self._self_separate(batch, act_logits)
        scores = self._score(batch.dialogues, batch.replies, batch.rows, batch.starts, codes)
        costs = torch.where(verdicts == HURTS, _HURT_WEIGHT, 1.0)
        sendable = binary_cross_entropy_with_logits(scores.fit, (verdicts == ACCEPTED).float(), costs, reduction="none")
        terms = {
            "reply": scores.nll.where(written, 0),
            "prior": cross_entropy(self.acts.prior(scores.before).float(), codes, reduction="none").where(written, 0),
            "recognition": cross_entropy(act_logits, codes, reduction="none"),
            "contrastive": self.contrast.loss(scores.before.detach(), vectors, batch).where(written, 0),
            "fit": _against_hard_negatives(scores.fit, batch.rows, verdicts) + sendable.where(judged, 0),
        }
        return Losses(terms, nll=terms["reply"], codes=codes)

    @torch.no_grad()
    def _self_separate(self, batch: Batch, act_logits: Tensor) -> Tensor:
        """A reply that comes without an act takes the one under which it is likeliest (Sun et al., section 3.1)."""
        (unknown,) = (batch.codes == NO_CODE).nonzero(as_tuple=True)
        if not len(unknown):
            return batch.codes
        contenders, each = act_logits[unknown].topk(_CONTENDERS).indices, unknown.repeat_interleave(_CONTENDERS)
        replies, rows, starts = batch.replies.select(each), batch.rows[each], batch.starts[each]
        nll = self._score(batch.dialogues, replies, rows, starts, contenders.flatten()).nll
        best = contenders.gather(1, nll.view_as(contenders).argmin(1, keepdim=True))
        return batch.codes.index_put((unknown,), best[:, 0])

    def _score(self, dialogues: Padded, replies: Padded, rows: Tensor, starts: Tensor, codes: Tensor) -> _Scores:
        """A branch is the act and then all of the reply but its last token, so that each state predicts one."""
        words = self.backbone.embed(replies.ids[:, :-1])
        embeddings = torch.cat([self.acts.embeddings[codes, None], words], dim=1)[replies.mask]
        before, states = branch_states(self.backbone, dialogues, Branches(embeddings, replies.lengths, rows, starts))
        nll = replies.total(cross_entropy(self.backbone.logits(states), replies.ids[replies.mask], reduction="none"))
        at_end = self.fit_head(states[replies.lengths.cumsum(0) - 1]).float()[:, 0]
        return _Scores(before, nll, at_end - FIT_LIKELIHOOD_WEIGHT * nll)

    def evidence(self, pair: Batch, noise: Tensor) -> Evidence:
        each, codes = pair.repeated(self.code_count), torch.arange(self.code_count, device=self.device)
        scores = self._score(each.dialogues, each.replies, each.rows, each.starts, codes)
        log_prior = self.acts.prior(scores.before[0]).log_softmax(-1)
        return Evidence(-scores.nll[None], log_prior, scores.nll.new_zeros(1), scores.nll.new_zeros(()))

    def read(self, contexts: Padded) -> DecodingState:
        return _ActDecodingState(self, contexts)

    def encode_replies(self, replies: Padded) -> Tensor:
        return self.reply_encoder(self.backbone.embed(replies.ids), replies)

    def recognise(self, reply_vectors: Tensor) -> Tensor:
        return self.acts.recogniser(reply_vectors).argmax(-1)


def _against_hard_negatives(fit: Tensor, rows: Tensor, verdicts: Tensor) -> Tensor:
    """Dai et al.'s equation 6 for each sendable reply, against the unsendable ones to the same conversation."""
    is_negative = (rows[:, None] == rows) & (verdicts != ACCEPTED) & (verdicts != UNJUDGED)
    negatives = fit.where(is_negative, torch.finfo(fit.dtype).min).logsumexp(1)
    return softplus(negatives - fit).where(verdicts == ACCEPTED, 0)


class _ActDecodingState(DecodingState):
    def __init__(self, system: ActSystem, contexts: Padded) -> None:
        self.system, self.decoder = system, CausalDecoder(system.backbone, contexts)
        self.code_log_prior = system.acts.prior(self.decoder.context_states).log_softmax(-1)

    def begin_at(self, owners: Tensor, codes: Tensor, z: Tensor) -> None:
        self.decoder.begin(owners)
        self.decoder.append(self.system.acts.embeddings[codes])

    def log_probs(self) -> tuple[Tensor, Tensor]:
        log_probs = self.system.backbone.log_probs(self.decoder.states, self.decoder.places)
        return log_probs, log_probs

    def fit_so_far(self) -> Tensor:
        return self.system.fit_head(self.decoder.states)[:, 0]

    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        self.decoder.advance(rows, tokens)

    def fit(self, reply_vectors: Tensor) -> Tensor:
        return self.system.contrast(self.decoder.context_states, reply_vectors)

    def contrastive_scores(self, replies: Padded) -> Tensor:
        return self.fit(self.system.encode_replies(replies))
