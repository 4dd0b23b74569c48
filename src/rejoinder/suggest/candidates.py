"""The pool of candidate replies for each conversation, with the model's view of each."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from rejoinder.corpus.dialogue import tidy
from rejoinder.model.batch import NO_CODE, Padded
from rejoinder.model.interface import Reading
from rejoinder.recipes.settings import ReplySettings
from rejoinder.store.folder import Model
from rejoinder.suggest.beams import beam_search
from rejoinder.suggest.decoding import Draft, Plan, Rules, decode
from rejoinder.suggest.guards import is_presentable
from rejoinder.suggest.opening import Opening

NOTABLE_SHARE = 0.02  # an intent at least this likely gets a candidate, and a place before a second wording of another


@dataclass(frozen=True)
class Candidate:
    text: str
    log_prob: float
    tokens: int
    fit: float
    code: int = NO_CODE


@dataclass
class Pool:
    candidates: list[Candidate] = field(default_factory=list)
    code_prior: list[float] = field(default_factory=list)
    intents: list[int] = field(default_factory=list)  # of each code

    def intent_prior(self) -> defaultdict[int, float]:
        """The prior summed over each intent's codes. Empty where codes have no intents."""
        shares = defaultdict[int, float](float)
        for intent, share in zip(self.intents, self.code_prior, strict=False):
            shares[intent] += share
        return shares


@dataclass(frozen=True)
class Stock:
    """Ready replies, which are only scored."""

    texts: list[str]
    tokens: list[list[int]]
    log_uses: Tensor
    vectors: Tensor


@dataclass(frozen=True)
class Wishes:
    raw: bool = False  # nothing that the model writes is cut short or left out
    prefix: str = ""  # that every reply begins with
    like: str = ""  # a reply whose kind the samples are to have
    stock: Stock | None = None  # in place of the model's own


class Proposer:
    """Fills pools from codes, samples, beams and stock replies."""

    def __init__(self, model: Model) -> None:
        self.system, self.tokenizer = model.system, model.tokenizer
        self.most_tokens = model.config.recipe.backbone.reply_tokens
        self.intents: list[int] = [] if (intents := self.system.intents()) is None else intents.tolist()
        unspeakable = range(self.tokenizer.size, model.config.architecture.get("vocab_size", 0))
        banned = [*(self.tokenizer.special.keys() - {self.tokenizer.marks.end}), *unspeakable]
        self.banned = torch.tensor(banned, dtype=torch.long, device=self.system.device)
        fitting = {text: n for text, n in model.stock.items() if len(self.tokenizer.encode(text)) <= self.most_tokens}
        self.stock = self.stock_of(fitting) if fitting else None

    def stock_of(self, uses: Mapping[str, int]) -> Stock:
        tokens = [self.tokenizer.encode(text)[: self.most_tokens] for text in uses]
        log_uses = torch.tensor([math.log(count) for count in uses.values()], device=self.system.device)
        return Stock(list(uses), tokens, log_uses, self._vectors(tokens))

    @torch.inference_mode()
    def code_of(self, reply: str) -> int:
        codes = self.system.recognise(self._vectors([self.tokenizer.encode(reply)[: self.most_tokens]]))
        return NO_CODE if codes is None else int(codes)

    @torch.inference_mode()
    def propose(self, contexts: Sequence[list[int]], settings: ReplySettings, seed: int, wishes: Wishes) -> list[Pool]:
        reading = self.system.read(Padded.of(contexts, self.system.device))
        priors = [[] for _ in contexts] if reading.code_log_prior is None else reading.code_log_prior.exp().tolist()
        pools = [Pool(code_prior=prior, intents=self.intents) for prior in priors]
        plans, beam_plans = list[Plan](), list[Plan]()
        kind = self.code_of(wishes.like) if wishes.like else NO_CODE
        for owner, stock in enumerate(self._likely_stock(reading, wishes, settings.stock, len(contexts))):
            own, for_beams = self._plans(owner, pools[owner], stock, settings, _generator(contexts[owner], seed))
            plans += (replace(plan, code=kind) if plan.dice and kind != NO_CODE else plan for plan in own)
            beam_plans.append(for_beams)
        opening = Opening(self.tokenizer, wishes.prefix) if wishes.prefix else None
        limits = self.tokenizer.marks.end, self.banned, self.most_tokens
        rules = Rules(*limits, settings.temperature, settings.top_k, stops_loops=not wishes.raw, opening=opening)
        drafts = decode(reading, plans, rules) if plans else []
        if settings.beams:
            drafts += beam_search(reading, beam_plans, rules, settings.beams, settings.diversity)
        for owner, pool in enumerate(pools):
            own_drafts = [draft for draft in drafts if draft.owner == owner and draft.log_prob > -math.inf]
            written = [(self.tokenizer.decode(draft.tokens), draft) for draft in own_drafts]
            pool.candidates = self._candidates(reading, owner, written if wishes.raw else self._presentable(written))
        return pools

    def _plans(
        self, owner: int, pool: Pool, stock: list[list[int]], settings: ReplySettings, dice: torch.Generator
    ) -> tuple[list[Plan], Plan]:
        """One conversation's rows to decode, and the latent under which its beams are searched."""
        shared = self._noise(dice)  # one z serves all the codes
        plans = [Plan(owner, shared, code) for code in likely_codes(pool, settings.codes)]
        for _ in range(settings.samples):
            rolls = torch.rand(self.most_tokens, generator=dice).tolist()
            plans.append(Plan(owner, self._noise(dice), self._any_code(dice), dice=rolls))
        if settings.codes and not self.system.code_count:  # draws of z stand in for the codes
            plans += [Plan(owner, self._noise(dice)) for _ in range(settings.codes if self.system.noise_size else 1)]
        plain = Plan(owner, shared, self._any_code(dice))
        return plans + [replace(plain, forced=tokens) for tokens in stock], plain

    def _presentable(self, written: list[tuple[str, Draft]]) -> list[tuple[str, Draft]]:
        """A draft that never ended is used only where none did, less any half of a character at its end."""
        ended, cut_off = list[tuple[str, Draft]](), list[tuple[str, Draft]]()
        for text, draft in written:
            has_ended = draft.tokens[-1] == self.tokenizer.marks.end
            text = tidy(text if has_ended else text.rstrip("\ufffd"))
            if is_presentable(text, self.tokenizer.special.values()):
                (ended if has_ended else cut_off).append((text, draft))
        return ended or cut_off

    def _candidates(self, reading: Reading, owner: int, kept: list[tuple[str, Draft]]) -> list[Candidate]:
        if not kept:
            return []
        tokens = [draft.tokens for _, draft in kept]
        vectors = self._vectors(tokens)
        fits = reading.fit_to(owner, Padded.of(tokens, self.system.device), vectors).tolist()
        codes = [NO_CODE] * len(kept) if (known := self.system.recognise(vectors)) is None else known.tolist()
        return [
            Candidate(text, draft.log_prob, len(draft.tokens), fit, code)
            for (text, draft), fit, code in zip(kept, fits, codes, strict=True)
        ]

    def _likely_stock(self, reading: Reading, wishes: Wishes, count: int, contexts: int) -> list[list[list[int]]]:
        """The contrastive score favours rare replies, so each reply's frequency is added back."""
        if (stock := wishes.stock or self.stock) is None:
            return [[] for _ in range(contexts)]
        fitting = [index for index, text in enumerate(stock.texts) if text.startswith(wishes.prefix)]
        best = (reading.fit(stock.vectors) + stock.log_uses)[:, fitting].topk(min(count, len(fitting))).indices
        return [[stock.tokens[fitting[index]] for index in row] for row in best.tolist()]

    @torch.inference_mode()
    def _vectors(self, replies: list[list[int]]) -> Tensor:
        parts = (Padded.of(replies[i : i + 128], self.system.device) for i in range(0, len(replies), 128))
        return torch.cat([self.system.encode_replies(part) for part in parts])

    def _noise(self, dice: torch.Generator) -> Tensor:
        return torch.randn(self.system.noise_size, generator=dice)

    def _any_code(self, dice: torch.Generator) -> int:
        return int(torch.randint(self.system.code_count, (), generator=dice)) if self.system.needs_code else NO_CODE


def likely_codes(pool: Pool, count: int) -> list[int]:
    """The likeliest code of each notable intent, then the likeliest of the rest."""
    prior = pool.code_prior
    ranked = sorted((code for code, share in enumerate(prior) if share > 0), key=lambda code: -prior[code])
    if not pool.intents:
        return ranked[:count]
    shares = pool.intent_prior()
    leaders = {pool.intents[code]: code for code in reversed(ranked) if shares[pool.intents[code]] >= NOTABLE_SHARE}
    return sorted(ranked, key=lambda code: code not in leaders.values())[:count]


def _generator(context: list[int], seed: int) -> torch.Generator:
    """Seeded by the conversation itself, not by its place in a batch."""
    return torch.Generator().manual_seed(int.from_bytes(hashlib.sha256(f"{seed} {context}".encode()).digest()[:8]))
