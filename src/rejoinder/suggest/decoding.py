"""Writing many replies at once, each greedily, by sampling, or to a given text. Deals in token ids only."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from rejoinder.dialogues.tokenizer import TurnTokenizer
from rejoinder.engine.base import DecodingState, NextTokens
from rejoinder.model.constants import NO_CODE

# Making every reply begin with what the agent has typed.

LEAST = 1e-37  # stands for a probability too small for fp32


class PrefixConstraint:
    """The last word may be unfinished, so it is held to its letters, not to the tokens they would have alone."""

    def __init__(self, tokenizer: TurnTokenizer, text: str, is_scored: bool = False) -> None:
        """If it `is_scored`, a reply's probability includes that of its opening."""
        self._is_scored = is_scored
        self.tokenizer, self._vocabulary = tokenizer.tokenizer, tokenizer.vocabulary
        encoding = self.tokenizer.encode(f" {text}", add_special_tokens=False)
        last_word = encoding.word_ids.index(encoding.word_ids[-1]) if encoding.ids else 0
        self.head, self.tail = encoding.ids[:last_word], "".join(encoding.tokens[last_word:])
        self._fitting: dict[str, list[int]] = {}

    def condition(self, shares: np.ndarray, written: list[int]) -> None:
        """Change one row's distribution to what it is, given that its reply has this opening."""
        if allowed := self._allowed(written):
            kept = np.maximum(shares[allowed], LEAST)
            shares[:] = 0
            shares[allowed] = kept if self._is_scored else kept / kept.sum()

    def _allowed(self, tokens: list[int]) -> list[int]:
        """Nothing once the opening is complete."""
        if len(tokens) < len(self.head):
            return [self.head[len(tokens)]]
        rest = self.tail[len("".join(str(self.tokenizer.id_to_token(token)) for token in tokens[len(self.head) :])) :]
        if rest and rest not in self._fitting:
            self._fitting[rest] = [i for t, i in self._vocabulary.items() if t.startswith(rest) or rest.startswith(t)]
        return self._fitting.get(rest, [])


_LOOP_LENGTH, _LOOP_REPEATS = 4, 3
_COMMON = 1024  # tokens. A vocabulary begins with its commonest


@dataclass(frozen=True)
class GenerationConfig:
    end: int
    banned: np.ndarray  # token ids
    most_tokens: int
    temperature: float
    top_k: int


@dataclass(frozen=True)
class DecodeSpec:
    """How one reply is to be written. All its randomness is in here, so its neighbours cannot affect it."""

    owner: int
    noise: np.ndarray
    code: int = NO_CODE
    rng: Sequence[float] = ()  # a uniform number for each step if it is sampled
    forced: Sequence[int] = ()  # its tokens, if it is only to be scored
    opening: PrefixConstraint | None = None
    stops_loops: bool = True


@dataclass
class Hypothesis:
    plan: DecodeSpec
    tokens: list[int] = field(default_factory=list)
    log_prob: float = 0.0
    fit: float = 0.0  # the fit head's output before its last token, where the model has one


def begin(reading: DecodingState, plans: Sequence[DecodeSpec]) -> None:
    owners, codes = np.array([plan.owner for plan in plans]), np.array([plan.code for plan in plans])
    reading.begin(owners, codes, np.array([plan.noise for plan in plans]))


def allowed_next(reading: DecodingState, drafts: Sequence[Hypothesis], rules: GenerationConfig) -> NextTokens:
    """Given that each reply has its plan's opening, and without the tokens that the rules forbid."""
    found = reading.next_tokens()
    if any(draft.plan.opening for draft in drafts):
        steered, plain = np.split(np.arange(2 * len(drafts)), 2)
        found = NextTokens(found.table[np.concatenate([found.steered, found.plain])], steered, plain, found.fit)
        for shares, draft in zip(found.table, [*drafts, *drafts], strict=True):
            if draft.plan.opening:
                draft.plan.opening.condition(shares, draft.tokens)
    found.table[:, rules.banned] = 0
    if not drafts[0].tokens:
        found.table[:, rules.end] = 0
    return found


def likeliest(shares: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The logarithms of each row's largest probabilities in falling order, and their tokens."""
    count = min(count, shares.shape[1])
    ids, bars = np.empty((len(shares), count), np.int64), np.partition(shares[:, : _COMMON + count], -count)[:, -count]
    for row, bar, best in zip(shares, bars, ids, strict=True):  # few tokens reach what the best common ones do
        (contenders,) = (row >= bar).nonzero()
        best[:] = contenders[(-row[contenders]).argsort()[:count]]
    with np.errstate(divide="ignore"):
        return np.log(shares[np.arange(len(shares))[:, None], ids]), ids


def decode(reading: DecodingState, plans: Sequence[DecodeSpec], rules: GenerationConfig) -> list[Hypothesis]:
    """A draft for each plan, which must come in the order of their owners. A finished row costs nothing further."""
    live = drafts = [Hypothesis(plan) for plan in plans]
    begin(reading, plans)
    for step in range(rules.most_tokens):
        found, going = allowed_next(reading, live, rules), []
        tokens = _choose(found, [draft.plan for draft in live], step, rules)
        for row, (draft, token, plain) in enumerate(zip(live, tokens, found.plain.tolist(), strict=True)):
            draft.tokens.append(token)
            draft.log_prob += math.log(found.table.item(plain, token) or LEAST)
            draft.fit = found.fit_of(row)
            if token != rules.end and (draft.plan.forced or not draft.plan.stops_loops or not _loops(draft.tokens)):
                going.append(row)
        if not going or step + 1 == rules.most_tokens:
            break
        live = [live[row] for row in going]
        reading.advance(np.array(going), np.array([draft.tokens[-1] for draft in live]))
    return drafts


def _choose(found: NextTokens, plans: Sequence[DecodeSpec], step: int, rules: GenerationConfig) -> list[int]:
    rows = list(zip(plans, found.steered.tolist(), strict=True))
    sampled = list({place for plan, place in rows if plan.rng})
    best, ids = likeliest(found.table[sampled], rules.top_k)
    bounds = np.exp((best - best[:, :1]) / rules.temperature).cumsum(1)
    options = dict(zip(sampled, zip(bounds.tolist(), ids.tolist(), strict=True), strict=True))

    def token(plan: DecodeSpec, place: int) -> int:
        if plan.rng:
            ends, tokens = options[place]
            return tokens[bisect_left(ends, plan.rng[step] * ends[-1])]
        return plan.forced[step] if plan.forced else int(found.table[place].argmax())

    return [token(*row) for row in rows]


def _loops(tokens: list[int]) -> bool:
    if tokens.count(tokens[-1]) < _LOOP_REPEATS:
        return False
    ending = tokens[-_LOOP_LENGTH:]
    return sum(tokens[i : i + _LOOP_LENGTH] == ending for i in range(len(tokens))) >= _LOOP_REPEATS
