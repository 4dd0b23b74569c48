"""PLATO's architecture (Bao et al. 2020), and with a Gaussian added to its code, PLATO + HLV (Sun et al.)."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import gumbel_softmax, logsigmoid, one_hot
from transformers import PreTrainedModel

from rejoinder.model.backbones.injection import InjectableLM, InjectedDecoder, Injection, Prompt
from rejoinder.model.base import Decoder, DecodingState, Evidence, Losses, SeparateRows, System
from rejoinder.model.batch import Batch
from rejoinder.model.latents.gaussian import Gaussian, TokenGaussians
from rejoinder.model.losses import BagOfWords
from rejoinder.model.padded import Padded

_TEMPERATURE = 0.67
_TURNS = 16  # those further back share an embedding


class PlatoSystem(System):
    needs_code = True

    def __init__(self, network: PreTrainedModel, codes: int, gaussian: bool, bag_of_words: bool, end: int) -> None:
        super().__init__()
        self.stack, self.end = InjectableLM(network), end
        width = self.stack.width
        self.code_count, self.noise_size = codes, width * gaussian
        self.codes = nn.Embedding(codes, width)
        self.unknown_code = nn.Parameter(torch.randn(width))  # the mask token of the passes that see the whole reply
        self.turns = nn.Embedding(_TURNS, width, padding_idx=0)  # counted back from the reply, so also who speaks
        nn.init.zeros_(self.turns.weight)
        self.recogniser, self.selector = nn.Linear(width, codes), nn.Linear(width, 1)
        self.gaussians = TokenGaussians(width) if gaussian else None
        self.bag_of_words = BagOfWords(width, network.config.vocab_size) if bag_of_words else None

    def forward(self, batch: Batch) -> Losses:
        contexts, replies = batch.contexts, batch.replies
        informed = self.read_all(contexts, replies)
        logits = self.recogniser(informed[:, 0]).float()
        usage = batch.gathered(logits.softmax(-1)).mean(0)
        unevenness = (usage * (usage * self.code_count + 1e-9).log()).sum()  # its KL from the uniform prior
        terms = {"code_usage": unevenness.expand(len(logits))}
        best = logits.argmax(-1)
        shares = gumbel_softmax(logits, _TEMPERATURE) if self.training else one_hot(best, self.code_count).float()
        latents = shares @ self.codes.weight
        if self.gaussians:
            posterior = self.gaussians.posterior(informed[:, 1:], contexts)
            terms["kl"], latents = posterior.kl(self.prior(self.gaussians, contexts)), latents + posterior.sample()
        prompt = self.prompt(contexts, latents)
        states = self.stack.read(prompt, replies)[0]
        terms["reply"] = self.stack.nll(prompt, replies, states)
        if self.bag_of_words:
            terms["bag_of_words"] = self.bag_of_words(states[:, 0], replies)
        # The wrong reply is the next in length: in a batch of equally long pairs, any other would give itself away.
        by_length = batch.whole_replies.lengths.argsort(stable=True)
        others = batch.whole_replies.select(by_length.roll(-1)[by_length.argsort()][batch.own])
        right, wrong = self.selector(informed[:, 0])[:, 0].float(), self.select(contexts, others)
        terms["selection"] = -logsigmoid(right) - logsigmoid(-wrong)
        return Losses(terms, nll=terms["reply"] + terms.get("kl", 0) + math.log(self.code_count), codes=best)

    def prompt(self, contexts: Padded, latents: Tensor, replies: Padded | None = None) -> Prompt:
        """Latent and context see each other freely. So does a reply that is given here."""
        texts = contexts if replies is None else contexts.followed_by(replies)
        in_context = torch.arange(texts.ids.shape[1], device=self.device) < contexts.lengths[:, None]
        back = ((texts.ids == self.end) & in_context).flip(1).cumsum(1).flip(1).clamp(max=_TURNS - 1)
        return Prompt(texts, Injection(token=latents), bidirectional=True, segments=self.turns(back))

    def read_all(self, contexts: Padded, replies: Padded | None) -> Tensor:
        return self.stack.read(self.prompt(contexts, self.unknown_code.expand(len(contexts.ids), -1), replies))[0]

    def select(self, contexts: Padded, replies: Padded) -> Tensor:
        """The log-odds that each reply belongs to its context."""
        return self.selector(self.read_all(contexts, replies)[:, 0])[:, 0].float()

    def prior(self, gaussians: TokenGaussians, contexts: Padded) -> Gaussian:
        return gaussians.prior(self.read_all(contexts, None)[:, 1:], contexts)

    def infer(self, batch: Batch) -> Gaussian:
        assert self.gaussians
        return self.gaussians.posterior(self.read_all(batch.contexts, batch.replies)[:, 1:], batch.contexts)

    def evidence(self, pair: Batch, noise: Tensor) -> Evidence:
        z, log_ratio, kl, means = noise.new_zeros(1, 1), noise.new_zeros(1), noise.new_zeros(()), None
        if self.gaussians:
            prior = self.prior(self.gaussians, pair.contexts)
            posterior = self.infer(pair)
            z, kl, means = posterior.sample(noise), posterior.kl(prior)[0], (posterior.mean[0], prior.mean[0])
            log_ratio = prior.log_ratio(posterior, z)
        each = pair.repeated(self.code_count)
        scores = torch.stack(
            [-self.stack.nll(self.prompt(each.contexts, self.codes.weight + d), each.replies) for d in z]
        )
        return Evidence(scores, torch.zeros_like(scores[0]).log_softmax(0), log_ratio, kl, means)

    def read(self, contexts: Padded) -> DecodingState:
        return _PlatoDecodingState(self, contexts)


class _PlatoDecodingState(SeparateRows):
    def __init__(self, system: PlatoSystem, contexts: Padded) -> None:
        super().__init__(contexts, self._start, codes=system.code_count)
        self.system = system
        if system.gaussians:
            self.z_prior = system.prior(system.gaussians, contexts)

    def _start(self, owners: Tensor, codes: Tensor, z: Tensor) -> Decoder:
        system, latents = self.system, self.system.codes(codes)
        if system.gaussians:
            latents = latents + z
        return InjectedDecoder(system.stack, system.prompt(self.contexts.select(owners), latents))

    def fit_to(self, owner: int, replies: Padded, reply_vectors: Tensor) -> Tensor:
        return self.system.select(self.contexts.select(torch.full_like(replies.lengths, owner)).trimmed(), replies)
