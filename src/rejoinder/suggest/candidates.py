"""Filling each conversation's pool from codes, samples, beams, stock replies and precedents."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Literal, get_args

import numpy as np

from rejoinder.dialogues.dialogue import tidy
from rejoinder.engine import load_engine
from rejoinder.engine.base import DecodingState
from rejoinder.errors import RejoinderError
from rejoinder.model.constants import NO_CODE
from rejoinder.recipes.loading import is_everyday
from rejoinder.recipes.settings import ReplySettings
from rejoinder.store.folder import Model
from rejoinder.suggest.beams import beam_search
from rejoinder.suggest.decoding import DecodeSpec, GenerationConfig, Hypothesis, PrefixConstraint, decode
from rejoinder.suggest.guards import is_presentable
from rejoinder.suggest.types import Candidate, Pool
from rejoinder.text.sentences import whole_sentences

_ROWS_PER_BATCH = 128
_ENCODED_AT_ONCE = 64  # replies


@dataclass(frozen=True)
class Stock:
    """Ready replies, which are only scored."""

    texts: list[str]
    tokens: list[list[int]]
    log_uses: np.ndarray
    vectors: np.ndarray


@dataclass(frozen=True)
class Job:
    context: list[int]
    settings: ReplySettings  # for how many candidates come from each source
    seed: int
    raw: bool = False  # nothing that the model writes is cut short or left out
    prefix: str = ""  # that every reply begins with
    like: str = ""  # a reply whose kind the samples are to have
    act: int | None = None  # the only one to write, on a model with acts
    stock: Stock | None = None  # in place of the model's own
    guesses: Mapping[str, float] = field(default_factory=dict)  # by precedent, best first, each with its share

    @property
    def rows(self) -> int:
        settings = self.settings
        searched = settings.codes * settings.beams if settings.choice == "acts" else settings.codes + settings.beams
        return searched + settings.samples + settings.stock + min(settings.precedents, len(self.guesses))

    @property
    def own_seed(self) -> int:
        """It comes from the conversation itself, not from its place in a batch."""
        return int.from_bytes(hashlib.sha256(f"{self.seed} {self.context}".encode()).digest()[:8])


def decoding_rules(model: Model, settings: ReplySettings) -> GenerationConfig:
    tokenizer, end = model.tokenizer, model.tokenizer.marks.end
    unspeakable = range(tokenizer.size, model.config.architecture.get("vocab_size", 0))
    banned = np.array([*(tokenizer.special.keys() - {end}), *unspeakable], np.int64)
    return GenerationConfig(
        end, banned, model.config.recipe.backbone.reply_tokens, settings.temperature, settings.top_k
    )


class CandidateGenerator:
    acts: tuple[str, ...] = ()
    beam_margin = math.inf  # nats behind an ended beam at which another is given up

    def __init__(self, model: Model, settings: ReplySettings) -> None:
        self.engine, self.tokenizer = load_engine(model, settings.engine), model.tokenizer
        self.rules = decoding_rules(model, settings)
        self.most_tokens = self.rules.most_tokens
        self._is_everyday = is_everyday(model.config.recipe)
        fitting = {text: n for text, n in model.stock.items() if len(self.tokenizer.encode(text)) <= self.most_tokens}
        self.stock = self.stock_of(fitting) if fitting else None

    def stock_of(self, uses: Mapping[str, int]) -> Stock:
        tokens = [self.tokenizer.encode(text)[: self.most_tokens] for text in uses]
        return Stock(list(uses), tokens, np.log(list(uses.values())), self._encode(tokens)[0])

    def code_of(self, reply: str) -> int:
        return self._encode([self.tokenizer.encode(reply)[: self.most_tokens]])[1][0]

    def propose(self, jobs: Sequence[Job]) -> list[Pool]:
        """Contexts of similar length share a batch."""
        batches, rows = list[list[int]](), _ROWS_PER_BATCH
        for index in sorted(range(len(jobs)), key=lambda index: len(jobs[index].context)):
            if (rows := rows + jobs[index].rows) > _ROWS_PER_BATCH:
                batches.append([])
                rows = jobs[index].rows
            batches[-1].append(index)
        with ThreadPoolExecutor(self.engine.workers) as threads:
            each = threads.map if min(self.engine.workers, len(batches)) > 1 else map
            found = list(each(self._fill, ([jobs[index] for index in batch] for batch in batches)))
        pools = dict(zip(chain(*batches), chain(*found), strict=True))
        return [pools[index] for index in range(len(jobs))]

    def _fill(self, jobs: Sequence[Job]) -> list[Pool]:
        reading = self.engine.read([job.context for job in jobs])
        pools = [Pool([], prior, self.engine.intents, self.acts) for prior in reading.code_prior.tolist()]
        plans, searches = list[DecodeSpec](), defaultdict[tuple[int, float], list[DecodeSpec]](list)
        for owner, job in enumerate(jobs):
            opening = PrefixConstraint(self.tokenizer, job.prefix, is_scored=bool(self.acts)) if job.prefix else None
            usual = DecodeSpec(owner, np.zeros(0, np.float32), opening=opening, stops_loops=not job.raw)
            guessed = map(self.tokenizer.encode, list(job.guesses)[: job.settings.precedents])
            ready = self._likely_stock(reading, owner, job) + [t for t in guessed if len(t) <= self.most_tokens]
            own, starts = self._plans(usual, job, pools[owner], list(dict.fromkeys(map(tuple, ready))))
            plans += own
            if job.settings.beams:
                searches[job.settings.beams, job.settings.diversity] += starts
        drafts = decode(reading, plans, self.rules) if plans else []
        for (width, diversity), starts in searches.items():
            drafts += beam_search(reading, starts, self.rules, width, diversity, self.beam_margin)
        for owner, (job, pool) in enumerate(zip(jobs, pools, strict=True)):
            own_drafts = [draft for draft in drafts if draft.plan.owner == owner and draft.log_prob > -math.inf]
            written = [(self.tokenizer.decode(draft.tokens), draft) for draft in own_drafts]
            pool.candidates = self._candidates(reading, owner, written if job.raw else self._presentable(written))
            pool.mix_in(job.guesses)
        return pools

    def _plans(
        self, usual: DecodeSpec, job: Job, pool: Pool, ready: list[tuple[int, ...]]
    ) -> tuple[list[DecodeSpec], list[DecodeSpec]]:
        """One conversation's rows to write or, for `ready` replies, to score; and those that its beams start from."""
        rng = self.engine.rng(job.own_seed)
        usual = replace(usual, noise=rng.latent())  # one z serves all the codes
        plans = [replace(usual, code=code) for code in pool.likely_codes(job.settings.codes)]
        kind = self.code_of(job.like) if job.like else NO_CODE
        for _ in range(job.settings.samples):
            rolls, noise, code = rng.uniform(self.most_tokens), rng.latent(), rng.code()
            plans.append(replace(usual, noise=noise, code=code if kind == NO_CODE else kind, rng=rolls))
        if job.settings.codes and not self.engine.code_count:  # draws of z stand in for the codes
            draws = job.settings.codes if self.engine.noise_size else 1
            plans += [replace(usual, noise=rng.latent()) for _ in range(draws)]
        plain = replace(usual, code=rng.code())
        return plans + [replace(plain, forced=tokens) for tokens in ready], [plain]

    def _presentable(self, written: list[tuple[str, Hypothesis]]) -> list[tuple[str, Hypothesis]]:
        """A draft that never ended is used only where none did, and by a model with guards only as far as its last
        whole sentence.
        """
        ended, cut_off = list[tuple[str, Hypothesis]](), list[tuple[str, Hypothesis]]()
        for text, draft in written:
            has_ended = draft.tokens[-1] == self.tokenizer.marks.end
            text = tidy(text if has_ended else text.rstrip("\ufffd"))
            if not has_ended and self._is_everyday:
                text = whole_sentences(text)
            if is_presentable(text, self.tokenizer.special.values()):
                (ended if has_ended else cut_off).append((text, draft))
        return ended or cut_off

    def _candidates(self, reading: DecodingState, owner: int, kept: list[tuple[str, Hypothesis]]) -> list[Candidate]:
        if not kept:
            return []
        tokens = [draft.tokens for _, draft in kept]
        vectors, codes = self._encode(tokens)
        return [
            Candidate(text, draft.log_prob, len(draft.tokens), fit, code)
            for (text, draft), fit, code in zip(kept, reading.fit(owner, vectors, tokens).tolist(), codes, strict=True)
        ]

    def _likely_stock(self, reading: DecodingState, owner: int, job: Job) -> list[list[int]]:
        """The contrastive score favours rare replies, so each reply's frequency is added back."""
        if (stock := job.stock or self.stock) is None or not job.settings.stock:
            return []
        order = (-reading.fit(owner, stock.vectors) - stock.log_uses).argsort(kind="stable").tolist()
        return [stock.tokens[row] for row in order if stock.texts[row].startswith(job.prefix)][: job.settings.stock]

    def _encode(self, replies: list[list[int]]) -> tuple[np.ndarray, list[int]]:
        starts = range(0, len(replies), _ENCODED_AT_ONCE)
        vectors, codes = zip(
            *(self.engine.encode_replies(replies[i : i + _ENCODED_AT_ONCE]) for i in starts), strict=True
        )
        return np.concatenate(vectors), list(chain(*codes))


# The model's own way of answering, and the usual baselines, which work on any model.

Method = Literal["default", "beams", "diverse-beams", "sampling", "sampling-set"]
METHODS: tuple[str, ...] = get_args(Method)
_DIVERSITY = 1.0
_USUAL_CANDIDATES = 6  # that are wanted for three replies


def reply_settings(own: ReplySettings, method: str, candidates: int) -> ReplySettings:
    """Settings under which the method writes at least that many candidates."""
    if method not in METHODS:
        raise RejoinderError(f"There is no method {method!r}. Choose from {', '.join(METHODS)}.")
    nothing, written_only = {"codes": 0, "samples": 0, "beams": 0}, {"stock": 0, "precedents": 0}
    written = own.codes + own.samples + own.beams
    source = "codes" if own.codes else "samples" if own.samples else "beams"
    changes: dict[str, dict[str, object]] = {
        "default": {source: getattr(own, source) + max(candidates - written, 0)},
        "beams": {**nothing, **written_only, "beams": candidates, "diversity": 0.0, "choice": "likelihood"},
        "diverse-beams": {
            **nothing,
            **written_only,
            "beams": candidates,
            "diversity": _DIVERSITY,
            "choice": "likelihood",
        },
        "sampling": {**nothing, **written_only, "samples": candidates, "choice": "order"},
        "sampling-set": {**nothing, "samples": max(written, candidates), "choice": "set"},
    }
    if own.choice == "acts":  # each act has its own beams
        further = max(candidates - _USUAL_CANDIDATES, 0)
        changes["default"] = {"codes": own.codes + further // 2, "beams": own.beams + further // 6}
        changes["sampling-set"] |= {"samples": max(own.codes * own.beams, candidates), "choice": "acts"}
    return own.model_copy(update=changes[method] | {"memory": own.memory and method == "default"})
