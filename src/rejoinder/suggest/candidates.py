"""A network's candidates: replies from its likely codes, samples, beams, stock replies and precedents."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Literal, NamedTuple, get_args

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
from rejoinder.suggest.filters import FilterContext, Stage, apply_filters
from rejoinder.suggest.types import Candidate, Pool
from rejoinder.text.sentences import whole_sentences

# The model's own way of answering, and the usual baselines, which work on any network.
Method = Literal["default", "beams", "diverse-beams", "sampling", "sampling-set"]
METHODS: tuple[str, ...] = get_args(Method)

_DIVERSITY_PENALTY = 1.0  # of the method "diverse-beams"
_USUAL_CANDIDATES = 6  # the number wanted for three replies
_ROWS_PER_BATCH = 128
_REPLIES_ENCODED_AT_ONCE = 64


@dataclass(frozen=True)
class Stock:
    """Ready replies, which the network scores and does not write."""

    texts: list[str]
    tokens: list[list[int]]
    log_uses: np.ndarray
    vectors: np.ndarray

    def subset(self, rows: list[int]) -> "Stock":
        texts = [self.texts[row] for row in rows]
        tokens = [self.tokens[row] for row in rows]
        return Stock(texts, tokens, self.log_uses[rows], self.vectors[rows])


@dataclass(frozen=True)
class Job:
    """What the network is to write for one conversation."""

    context: list[int]
    settings: ReplySettings  # which say how many candidates come from each source
    seed: int
    raw: bool = False  # nothing that the network writes is cut short or left out
    prefix: str = ""  # the text that every reply begins with
    like: str = ""  # a reply whose code the samples are to have
    act: int | None = None  # the only act to write, on a model with acts
    stock: Stock | None = None  # in place of the model's own
    guesses: Mapping[str, float] = field(default_factory=dict)  # precedents with their probabilities, best first

    @property
    def rows(self) -> int:
        """About how many rows it takes in a batch."""
        settings = self.settings
        searched = settings.codes * settings.beams if settings.choice == "acts" else settings.codes + settings.beams
        return searched + settings.samples + settings.stock + min(settings.precedents, len(self.guesses))

    @property
    def own_seed(self) -> int:
        """A seed that depends on the conversation, and not on its place in a batch."""
        return int.from_bytes(hashlib.sha256(f"{self.seed} {self.context}".encode()).digest()[:8])


class Specs(NamedTuple):
    """The rows that one job decodes."""

    single: list[DecodeSpec]  # each gives one reply: greedy, sampled or forced
    searched: list[DecodeSpec]  # each starts a beam search, if the settings ask for beams


class Written(NamedTuple):
    """A candidate that has yet to get its fit and code, and the hypothesis that it was read from."""

    candidate: Candidate
    hypothesis: Hypothesis


class CandidateGenerator:
    acts: tuple[str, ...] = ()
    beam_margin = math.inf  # a beam is given up when it is this many nats behind an ended one

    def __init__(self, model: Model, settings: ReplySettings) -> None:
        self.engine = load_engine(model, settings.engine)
        self.rules = generation_config(model, settings)
        self._tokenizer = model.tokenizer
        self._max_tokens = self.rules.max_tokens
        self._is_everyday = is_everyday(model.config.recipe)
        uses = {text: n for text, n in model.stock.items() if len(self._tokenizer.encode(text)) <= self._max_tokens}
        self._stock = self.stock_of(uses) if uses else None

    def propose(self, jobs: Sequence[Job]) -> list[Pool]:
        """A pool for each job, in their order."""
        batches = _batches(jobs)
        batched_jobs = [[jobs[index] for index in batch] for batch in batches]
        if self.engine.workers > 1 and len(batches) > 1:
            with ThreadPoolExecutor(self.engine.workers) as threads:
                batched_pools = list(threads.map(self._generate, batched_jobs))
        else:
            batched_pools = [self._generate(batch) for batch in batched_jobs]
        pools = dict(zip(chain(*batches), chain(*batched_pools), strict=True))
        return [pools[index] for index in range(len(jobs))]

    def stock_of(self, uses: Mapping[str, int]) -> Stock:
        """Encode ready replies, which are given with how often each was sent."""
        tokens = [self._tokens_of(text) for text in uses]
        vectors, _ = self._encode(tokens)
        return Stock(list(uses), tokens, np.log(list(uses.values())), vectors)

    def code_of(self, reply: str) -> int:
        _, codes = self._encode([self._tokens_of(reply)])
        return codes[0]

    def _generate(self, jobs: Sequence[Job]) -> list[Pool]:
        """The pools of one batch."""
        state = self.engine.read([job.context for job in jobs])
        pools = [Pool([], prior, self.engine.intents, self.acts) for prior in state.code_prior.tolist()]
        hypotheses = self._decode(state, jobs, pools)
        for index, (job, pool) in enumerate(zip(jobs, pools, strict=True)):
            own = [each for each in hypotheses if each.spec.context_index == index and each.log_prob > -math.inf]
            if written := self._as_text(job, own):
                pool.candidates = self._scored(state, index, written)
                pool.mix_in(job.guesses)
        return pools

    def _decode(self, state: DecodingState, jobs: Sequence[Job], pools: Sequence[Pool]) -> list[Hypothesis]:
        single = list[DecodeSpec]()
        searches = defaultdict[tuple[int, float], list[DecodeSpec]](list)  # by width and diversity
        for index, (job, pool) in enumerate(zip(jobs, pools, strict=True)):
            prefix = PrefixConstraint(self._tokenizer, job.prefix, is_scored=bool(self.acts)) if job.prefix else None
            base = DecodeSpec(index, np.zeros(0, np.float32), prefix=prefix, stops_loops=not job.raw)
            specs = self._specs(base, job, pool, self._ready_replies(state, index, job))
            single += specs.single
            if job.settings.beams:
                searches[job.settings.beams, job.settings.diversity] += specs.searched
        hypotheses = decode(state, single, self.rules) if single else []
        for (width, diversity), searched in searches.items():
            hypotheses += beam_search(state, searched, self.rules, width, diversity, self.beam_margin)
        return hypotheses

    def _specs(self, base: DecodeSpec, job: Job, pool: Pool, ready: list[tuple[int, ...]]) -> Specs:
        """One job's rows, as variations of `base`. The `ready` replies are only scored."""
        settings = job.settings
        rng = self.engine.rng(job.own_seed)

        def noise() -> np.ndarray:
            return settings.z_temperature * rng.latent()

        base = replace(base, noise=noise())  # one z serves all the codes
        specs = [replace(base, code=code) for code in pool.likely_codes(settings.codes)]
        wanted_code = self.code_of(job.like) if job.like else NO_CODE
        for _ in range(settings.samples):
            uniforms = rng.uniform(self._max_tokens)
            sample = replace(base, uniforms=uniforms, noise=noise(), code=rng.code())
            specs.append(sample if wanted_code == NO_CODE else replace(sample, code=wanted_code))
        if settings.codes and not self.engine.code_count:  # draws of z stand in for the codes
            draws = settings.codes if self.engine.noise_size else 1
            specs += [replace(base, noise=noise()) for _ in range(draws)]
        unsteered = replace(base, code=rng.code())
        specs += [replace(unsteered, forced=tokens) for tokens in ready]
        return Specs(specs, [unsteered])

    def _ready_replies(self, state: DecodingState, context_index: int, job: Job) -> list[tuple[int, ...]]:
        """The tokens of the likely stock replies and of the precedents, without repeats."""
        replies = self._likely_stock(state, context_index, job)
        for text in list(job.guesses)[: job.settings.precedents]:
            tokens = self._tokenizer.encode(text)
            if len(tokens) <= self._max_tokens:
                replies.append(tokens)
        return list(dict.fromkeys(map(tuple, replies)))

    def _likely_stock(self, state: DecodingState, context_index: int, job: Job) -> list[list[int]]:
        stock = job.stock or self._stock
        if stock is None or not job.settings.stock:
            return []
        # The contrastive score favours rare replies, so each reply's frequency is added back.
        scores = state.fit(context_index, stock.vectors) + stock.log_uses
        order = (-scores).argsort(kind="stable").tolist()
        return [stock.tokens[row] for row in order if stock.texts[row].startswith(job.prefix)][: job.settings.stock]

    def _as_text(self, job: Job, hypotheses: list[Hypothesis]) -> list[Written]:
        """The hypotheses as candidates. Unless the job is raw, they are tidied and pass the first filters."""
        written = []
        for hypothesis in hypotheses:
            text = self._tokenizer.decode(hypothesis.tokens)
            is_cut_off = hypothesis.tokens[-1] != self._tokenizer.marks.end
            if not job.raw:
                text = self._trimmed(text) if is_cut_off else tidy(text)
            candidate = Candidate(text, hypothesis.log_prob, len(hypothesis.tokens), is_cut_off=is_cut_off)
            written.append(Written(candidate, hypothesis))
        if job.raw:
            return written
        context = FilterContext(special_tokens=self._tokenizer.special.values(), has_memory=job.settings.memory)
        passed = set(apply_filters(Stage.DECODED, [each.candidate for each in written], context).candidates)
        return [each for each in written if each.candidate in passed]

    def _trimmed(self, cut_off: str) -> str:
        """The text without half a character at its end. An everyday model keeps only its whole sentences."""
        text = tidy(cut_off.rstrip("\ufffd"))
        return whole_sentences(text) if self._is_everyday else text

    def _scored(self, state: DecodingState, context_index: int, written: list[Written]) -> list[Candidate]:
        """The candidates with their fits and codes."""
        tokens = [each.hypothesis.tokens for each in written]
        vectors, codes = self._encode(tokens)
        fits = state.fit(context_index, vectors, tokens).tolist()
        return [
            replace(each.candidate, fit=fit, code=code) for each, fit, code in zip(written, fits, codes, strict=True)
        ]

    def _tokens_of(self, reply: str) -> list[int]:
        return self._tokenizer.encode(reply)[: self._max_tokens]

    def _encode(self, replies: list[list[int]]) -> tuple[np.ndarray, list[int]]:
        """Each reply's vector and code."""
        vectors = []
        codes = []
        for start in range(0, len(replies), _REPLIES_ENCODED_AT_ONCE):
            batch_vectors, batch_codes = self.engine.encode_replies(replies[start : start + _REPLIES_ENCODED_AT_ONCE])
            vectors.append(batch_vectors)
            codes += batch_codes
        return np.concatenate(vectors), codes


def _batches(jobs: Sequence[Job]) -> list[list[int]]:
    """The jobs' indices in batches. Contexts of similar length share one."""
    batches = list[list[int]]()
    rows = 0
    for index in sorted(range(len(jobs)), key=lambda index: len(jobs[index].context)):
        if not batches or rows + jobs[index].rows > _ROWS_PER_BATCH:
            batches.append([])
            rows = 0
        batches[-1].append(index)
        rows += jobs[index].rows
    return batches


def generation_config(model: Model, settings: ReplySettings) -> GenerationConfig:
    """Special tokens other than the end are banned, and so are rows of the output layer that have no token."""
    tokenizer = model.tokenizer
    end = tokenizer.marks.end
    unused = range(tokenizer.size, model.config.architecture.get("vocab_size", 0))
    banned = np.array([*(tokenizer.special.keys() - {end}), *unused], np.int64)
    max_tokens = model.config.recipe.backbone.reply_tokens
    return GenerationConfig(end, banned, max_tokens, settings.temperature, settings.top_k)


def method_settings(own: ReplySettings, method: str, candidates: int) -> ReplySettings:
    """A model's own settings, changed to follow the method and to write at least that many candidates."""
    if method not in METHODS:
        raise RejoinderError(f"There is no method {method!r}. Choose from {', '.join(METHODS)}.")
    if method == "default":
        return own.model_copy(update=_enough_candidates(own, candidates))
    changes: dict[str, object] = {"memory": False, "codes": 0, "samples": 0, "beams": 0}
    if method == "sampling-set":
        changes["samples"] = max(_written_count(own), candidates)
        changes["choice"] = "acts" if own.choice == "acts" else "set"
    elif method == "sampling":
        changes |= {"stock": 0, "precedents": 0, "samples": candidates, "choice": "order"}
    else:
        diversity = _DIVERSITY_PENALTY if method == "diverse-beams" else 0.0
        changes |= {"stock": 0, "precedents": 0, "beams": candidates, "diversity": diversity, "choice": "likelihood"}
    return own.model_copy(update=changes)


def _written_count(settings: ReplySettings) -> int:
    if settings.choice == "acts":  # each act has its own beams
        return settings.codes * settings.beams
    return settings.codes + settings.samples + settings.beams


def _enough_candidates(own: ReplySettings, candidates: int) -> dict[str, int]:
    """The changes by which a model's own sources write that many candidates."""
    if own.choice == "acts":
        further = max(candidates - _USUAL_CANDIDATES, 0)
        return {"codes": own.codes + further // 2, "beams": own.beams + further // 6}
    missing = max(candidates - _written_count(own), 0)
    if own.codes:
        return {"codes": own.codes + missing}
    if own.samples:
        return {"samples": own.samples + missing}
    return {"beams": own.beams + missing}
