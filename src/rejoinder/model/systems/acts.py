"""The open-chat system. A reply's code is its act, which the backbone reads as a token before the reply.

That is Sun et al.'s discrete latent H[k]. A fit score, trained against hard negatives as in Dai et al., gives the
log-odds that a reply can be sent. Its ONNX twin is `engine.onnx_engine.OnnxEngine`.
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
from rejoinder.model.latents.codes import REPLY_VECTOR_SIZE, ReplyEncoder
from rejoinder.model.losses import Contrast
from rejoinder.model.padded import Padded

_HEAD_GAIN = 0.5  # so that one step of Adam moves a wide head's output by well under a nat
_HURT_WEIGHT = 5.0  # showing a hurtful reply costs as much as showing this many odd ones
_SHORTLISTED_ACTS = 3  # self-separation chooses a reply's act among the recogniser's best few


class _Scores(NamedTuple):
    context_states: Tensor  # [replies, width]: the state at the end of each reply's context
    nll: Tensor  # [replies]
    fit: Tensor  # [replies]: the log-odds that the reply can be sent


def _head(width: int, outputs: int) -> nn.Sequential:
    norm = nn.LayerNorm(width)
    nn.init.constant_(norm.weight, _HEAD_GAIN)
    return nn.Sequential(norm, nn.Linear(width, outputs))


class ActLatent(nn.Module):
    """The acts' embeddings H, their prior p(act | context), and their recogniser q(act | reply)."""

    overlap: Tensor  # [acts, acts]: how often two sendable replies of these acts do the same thing

    def __init__(self, cue_embeddings: Tensor) -> None:
        """Each act's embedding starts as that of a cue word."""
        super().__init__()
        count, width = cue_embeddings.shape
        self.embeddings = nn.Parameter(cue_embeddings.detach().float().clone())
        self.prior = _head(width, count)
        self.recogniser = nn.Linear(REPLY_VECTOR_SIZE, count)
        self.register_buffer("overlap", torch.eye(count))


class ActSystem(System):
    backbone: CausalBackbone
    needs_code = True

    def __init__(self, backbone: CausalBackbone, cue_tokens: Sequence[int]) -> None:
        super().__init__()
        self.backbone = backbone
        self.code_count = len(cue_tokens)
        self.acts = ActLatent(backbone.embed(torch.tensor(cue_tokens)))
        self.fit_head = _head(backbone.width, 1)
        # Cheap vectors of replies shortlist a long list of approved ones, and tell a given reply's act.
        self.reply_encoder = ReplyEncoder(backbone.width)
        self.contrast = Contrast(backbone.width, REPLY_VECTOR_SIZE)

    def forward(self, batch: Batch) -> Losses:
        """Written replies train the generator and the prior. Judged ones train the fit score."""
        reply_vectors = self.encode_replies(batch.replies)
        act_logits = self.acts.recogniser(reply_vectors).float()
        verdicts = torch.full_like(batch.codes, UNJUDGED) if batch.verdicts is None else batch.verdicts
        is_written = verdicts == UNJUDGED
        codes = self._self_separate(batch, act_logits)
        scores = self._score(batch.dialogues, batch.replies, batch.rows, batch.starts, codes)

        costs = torch.where(verdicts == HURTS, _HURT_WEIGHT, 1.0)
        is_sendable = (verdicts == ACCEPTED).float()
        sendable_loss = binary_cross_entropy_with_logits(scores.fit, is_sendable, costs, reduction="none")
        prior_loss = cross_entropy(self.acts.prior(scores.context_states).float(), codes, reduction="none")
        contrastive_loss = self.contrast.loss(scores.context_states.detach(), reply_vectors, batch)
        terms = {
            "reply": scores.nll.where(is_written, 0),
            "prior": prior_loss.where(is_written, 0),
            "recognition": cross_entropy(act_logits, codes, reduction="none"),
            "contrastive": contrastive_loss.where(is_written, 0),
            "fit": _against_hard_negatives(scores.fit, batch.rows, verdicts) + sendable_loss.where(~is_written, 0),
        }
        return Losses(terms, nll=terms["reply"], codes=codes)

    @torch.no_grad()
    def _self_separate(self, batch: Batch, act_logits: Tensor) -> Tensor:
        """Give each reply that comes without an act the one under which it is likeliest (Sun et al., equation 10)."""
        (unlabelled,) = (batch.codes == NO_CODE).nonzero(as_tuple=True)
        if not len(unlabelled):
            return batch.codes
        shortlists = act_logits[unlabelled].topk(_SHORTLISTED_ACTS).indices
        copies = unlabelled.repeat_interleave(_SHORTLISTED_ACTS)
        scores = self._score(
            batch.dialogues,
            batch.replies.select(copies),
            batch.rows[copies],
            batch.starts[copies],
            shortlists.flatten(),
        )
        best = shortlists.gather(1, scores.nll.view_as(shortlists).argmin(1, keepdim=True))
        return batch.codes.index_put((unlabelled,), best[:, 0])

    def _score(self, dialogues: Padded, replies: Padded, rows: Tensor, starts: Tensor, codes: Tensor) -> _Scores:
        """A branch is the act and then all of the reply but its last token, so that each state predicts one token."""
        token_embeddings = self.backbone.embed(replies.ids[:, :-1])
        embeddings = torch.cat([self.acts.embeddings[codes, None], token_embeddings], dim=1)[replies.mask]
        branches = Branches(embeddings, replies.lengths, rows, starts)
        context_states, states = branch_states(self.backbone, dialogues, branches)
        nll = replies.total(cross_entropy(self.backbone.logits(states), replies.ids[replies.mask], reduction="none"))
        last_states = states[replies.lengths.cumsum(0) - 1]
        fit = self.fit_head(last_states).float()[:, 0] - FIT_LIKELIHOOD_WEIGHT * nll
        return _Scores(context_states, nll, fit)

    def evidence(self, pair: Batch, noise: Tensor) -> Evidence:
        copies = pair.repeated(self.code_count)
        codes = torch.arange(self.code_count, device=self.device)
        scores = self._score(copies.dialogues, copies.replies, copies.rows, copies.starts, codes)
        code_log_prior = self.acts.prior(scores.context_states[0]).log_softmax(-1)
        return Evidence.without_z(-scores.nll[None], code_log_prior)

    def read(self, contexts: Padded) -> DecodingState:
        return _ActDecodingState(self, contexts)

    def encode_replies(self, replies: Padded) -> Tensor:
        return self.reply_encoder(self.backbone.embed(replies.ids), replies)

    def recognise(self, reply_vectors: Tensor) -> Tensor:
        return self.acts.recogniser(reply_vectors).argmax(-1)


def _against_hard_negatives(fit: Tensor, rows: Tensor, verdicts: Tensor) -> Tensor:
    """Return Dai et al.'s equation 6 for each sendable reply, against the unsendable ones to the same conversation."""
    is_negative = (rows[:, None] == rows) & (verdicts != ACCEPTED) & (verdicts != UNJUDGED)
    negatives = fit.where(is_negative, torch.finfo(fit.dtype).min).logsumexp(1)
    return softplus(negatives - fit).where(verdicts == ACCEPTED, 0)


class _ActDecodingState(DecodingState):
    def __init__(self, system: ActSystem, contexts: Padded) -> None:
        self.system = system
        self.decoder = CausalDecoder(system.backbone, contexts)
        self.code_log_prior = system.acts.prior(self.decoder.context_states).log_softmax(-1)

    def begin_at(self, context_index: Tensor, codes: Tensor, z: Tensor) -> None:
        self.decoder.begin(context_index)
        self.decoder.append(self.system.acts.embeddings[codes])

    def log_probs(self) -> tuple[Tensor, Tensor]:
        log_probs = self.system.backbone.log_probs(self.decoder.states, self.decoder.copy_source)
        return log_probs, log_probs

    def fit_so_far(self) -> Tensor:
        return self.system.fit_head(self.decoder.states)[:, 0]

    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        self.decoder.advance(rows, tokens)

    def fit(self, reply_vectors: Tensor) -> Tensor:
        return self.system.contrast(self.decoder.context_states, reply_vectors)

    def contrastive_scores(self, replies: Padded) -> Tensor:
        return self.fit(self.system.encode_replies(replies))
