"""PLATO's architecture (Bao et al. 2020), and with a Gaussian added to its code, PLATO + HLV (Sun et al.).

One BERT stack does everything, and its first position holds the latent. To write, it reads a code there. To recognise
a reply's code or to select among replies, it reads a mask token there and sees the whole reply.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import gumbel_softmax, logsigmoid, one_hot
from transformers import PreTrainedModel

from rejoinder.model.backbones.injection import InjectableLM, InjectedDecoder, Injection, Prompt
from rejoinder.model.base import DecodingState, Evidence, Losses, System
from rejoinder.model.batch import Batch
from rejoinder.model.decoder import Decoder, SeparateRows
from rejoinder.model.latents.gaussian import Gaussian, TokenGaussians
from rejoinder.model.losses import BagOfWords
from rejoinder.model.padded import Padded

_GUMBEL_TEMPERATURE = 0.67
_TURN_EMBEDDINGS = 16  # turns further back share the last one
# From the first step, codes must depend on the reply by more than the Gumbel noise, or the decoder ignores them. So the
# mask token starts as small as a word, which lets the text show in its state, and the recogniser starts large.
_WORD_SIZE = 0.02
_RECOGNISER_GAIN = 4.0


class PlatoSystem(System):
    needs_code = True

    def __init__(
        self, network: PreTrainedModel, codes: int, gaussian: bool, first_gain: float, bag_of_words: bool, end: int
    ) -> None:
        super().__init__()
        self.stack = InjectableLM(network)
        self.end = end
        width = self.stack.width
        self.code_count = codes
        self.noise_size = width if gaussian else 0
        self.codes = nn.Embedding(codes, width)
        self.unknown_code = nn.Parameter(_WORD_SIZE * torch.randn(width))  # the mask token
        # Turns are counted back from the reply, so their embedding also tells who speaks.
        self.turns = nn.Embedding(_TURN_EMBEDDINGS, width, padding_idx=0)
        nn.init.zeros_(self.turns.weight)
        self.recogniser = nn.Linear(width, codes)  # q(code | context, reply)
        with torch.no_grad():
            self.recogniser.weight.mul_(_RECOGNISER_GAIN)
        self.selector = nn.Linear(width, 1)
        self.gaussians = TokenGaussians(width, first_gain) if gaussian else None
        self.bag_of_words = BagOfWords(width, network.config.vocab_size) if bag_of_words else None

    def forward(self, batch: Batch) -> Losses:
        contexts = batch.contexts
        replies = batch.replies
        pair_states = self.read_all(contexts, replies)
        code_logits = self.recogniser(pair_states[:, 0]).float()  # [replies, K]
        terms = {"code_usage": self._code_usage_loss(batch, code_logits)}

        best_codes = code_logits.argmax(-1)
        if self.training:
            code_weights = gumbel_softmax(code_logits, _GUMBEL_TEMPERATURE)
        else:
            code_weights = one_hot(best_codes, self.code_count).float()
        latents = code_weights @ self.codes.weight  # [replies, width]
        if self.gaussians:
            posterior = self.gaussians.posterior(pair_states[:, 1:], contexts)
            terms["kl"] = posterior.kl(self.prior(contexts))
            latents = latents + posterior.sample()

        prompt = self.prompt(contexts, latents)
        states, _ = self.stack.read(prompt, replies)
        terms["reply"] = self.stack.nll(prompt, replies, states)
        if self.bag_of_words:
            terms["bag_of_words"] = self.bag_of_words(states[:, 0], replies)

        right_log_odds = self.selector(pair_states[:, 0])[:, 0].float()
        wrong_log_odds = self.select(contexts, _wrong_replies(batch))
        terms["selection"] = -logsigmoid(right_log_odds) - logsigmoid(-wrong_log_odds)
        nll_bound = terms["reply"] + terms.get("kl", 0) + math.log(self.code_count)
        return Losses(terms, nll=nll_bound, codes=best_codes)

    def _code_usage_loss(self, batch: Batch, code_logits: Tensor) -> Tensor:
        """Return the KL of the batch's use of the codes from the uniform prior, repeated for each reply."""
        usage = batch.gathered(code_logits.softmax(-1)).mean(0)
        kl = (usage * (usage * self.code_count + 1e-9).log()).sum()
        return kl.expand(len(code_logits))

    def prompt(self, contexts: Padded, latents: Tensor, replies: Padded | None = None) -> Prompt:
        """The latent, the context and any reply that is given here all see each other."""
        texts = contexts if replies is None else contexts.followed_by(replies)
        in_context = torch.arange(texts.ids.shape[1], device=self.device) < contexts.lengths[:, None]
        closes_turn = (texts.ids == self.end) & in_context
        turns_back = closes_turn.flip(1).cumsum(1).flip(1).clamp(max=_TURN_EMBEDDINGS - 1)
        return Prompt(texts, Injection(token=latents), bidirectional=True, segments=self.turns(turns_back))

    def read_all(self, contexts: Padded, replies: Padded | None) -> Tensor:
        """Read the mask token, the contexts and any replies in both directions. Return [rows, 1 + length, width]."""
        masks = self.unknown_code.expand(len(contexts.ids), -1)
        states, _ = self.stack.read(self.prompt(contexts, masks, replies))
        return states

    def select(self, contexts: Padded, replies: Padded) -> Tensor:
        """Return the log-odds that each reply belongs to its context."""
        return self.selector(self.read_all(contexts, replies)[:, 0])[:, 0].float()

    def prior(self, contexts: Padded) -> Gaussian:
        assert self.gaussians
        return self.gaussians.prior(self.read_all(contexts, None)[:, 1:], contexts)

    def infer(self, batch: Batch) -> Gaussian:
        assert self.gaussians
        return self.gaussians.posterior(self.read_all(batch.contexts, batch.replies)[:, 1:], batch.contexts)

    def evidence(self, pair: Batch, noise: Tensor) -> Evidence:
        copies = pair.repeated(self.code_count)

        def log_likelihood(latents: Tensor) -> Tensor:
            return -self.stack.nll(self.prompt(copies.contexts, latents), copies.replies)

        if not self.gaussians:
            return Evidence.without_z(log_likelihood(self.codes.weight)[None])
        prior = self.prior(pair.contexts)
        posterior = self.infer(pair)
        z = posterior.sample(noise)
        per_draw = torch.stack([log_likelihood(self.codes.weight + draw) for draw in z])
        return Evidence.with_gaussian(per_draw, prior, posterior, z)

    def read(self, contexts: Padded) -> DecodingState:
        return _PlatoDecodingState(self, contexts)


def _wrong_replies(batch: Batch) -> Padded:
    """Return for each reply the batch's next in length. Among equally long pairs, any other would give itself away."""
    by_length = batch.all_replies.lengths.argsort(stable=True)
    next_in_length = by_length.roll(-1)[by_length.argsort()]
    return batch.all_replies.select(next_in_length[batch.own])


class _PlatoDecodingState(SeparateRows):
    def __init__(self, system: PlatoSystem, contexts: Padded) -> None:
        super().__init__(contexts, self._make_decoder, codes=system.code_count)
        self.system = system
        if system.gaussians:
            self.z_prior = system.prior(contexts)

    def _make_decoder(self, context_index: Tensor, codes: Tensor, z: Tensor) -> Decoder:
        system = self.system
        latents = system.codes(codes)
        if system.gaussians:
            latents = latents + z
        return InjectedDecoder(system.stack, system.prompt(self.contexts.select(context_index), latents))

    def fit_to(self, context_index: int, replies: Padded, reply_vectors: Tensor) -> Tensor:
        contexts = self.contexts.select(torch.full_like(replies.lengths, context_index)).trimmed()
        return self.system.select(contexts, replies)
