"""Writing many replies at once, each greedily, by sampling, or to a given text. Deals in token ids only."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from rejoinder.engine.interface import Reading
from rejoinder.model.constants import NO_CODE
from rejoinder.suggest.opening import LEAST, Opening

_LOOP_LENGTH, _LOOP_REPEATS = 4, 3


@dataclass(frozen=True)
class Rules:
    end: int
    banned: np.ndarray  # token ids
    most_tokens: int
    temperature: float
    top_k: int

    def forbid(self, shares: np.ndarray, step: int) -> None:
        shares[:, self.banned] = 0
        if step == 0:
            shares[:, self.end] = 0


@dataclass(frozen=True)
class Plan:
    """How one reply is to be written. All its randomness is in here, so its neighbours cannot affect it."""

    owner: int
    noise: np.ndarray
    code: int = NO_CODE
    dice: Sequence[float] = ()  # a uniform number for each step if it is sampled
    forced: Sequence[int] = ()  # its tokens, if it is only to be scored
    opening: Opening | None = None
    stops_loops: bool = True


@dataclass
class Draft:
    plan: Plan
    tokens: list[int] = field(default_factory=list)
    log_prob: float = 0.0


def begin(reading: Reading, plans: Sequence[Plan]) -> None:
    owners, codes = np.array([plan.owner for plan in plans]), np.array([plan.code for plan in plans])
    reading.begin(owners, codes, np.array([plan.noise for plan in plans]))


def opened(shares: np.ndarray, drafts: Sequence[Draft]) -> np.ndarray:
    """Each row's distribution, given that its reply has its plan's opening."""
    if any(draft.plan.opening for draft in drafts):
        shares = shares.copy()
        for row, draft in zip(shares, drafts, strict=True):
            if draft.plan.opening:
                draft.plan.opening.condition(row, draft.tokens)
    return shares


def likeliest(shares: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The logarithms of each row's largest probabilities in falling order, and their tokens."""
    rows = np.arange(len(shares))[:, None]
    ids = shares.argpartition(-min(count, shares.shape[1]), axis=1)[:, -count:]
    ids = ids[rows, (-shares[rows, ids]).argsort(axis=1)]
    with np.errstate(divide="ignore"):
        return np.log(shares[rows, ids]), ids


def decode(reading: Reading, plans: Sequence[Plan], rules: Rules) -> list[Draft]:
    """A draft for each plan, which must come in the order of their owners. A finished row costs nothing further."""
    live = drafts = [Draft(plan) for plan in plans]
    begin(reading, plans)
    for step in range(rules.most_tokens):
        steered, plain = (opened(each, live) for each in reading.probabilities())
        rules.forbid(steered, step)
        tokens, going = _next_tokens(steered, [draft.plan for draft in live], step, rules), []
        for row, (draft, token) in enumerate(zip(live, tokens.tolist(), strict=True)):
            draft.tokens.append(token)
            draft.log_prob += math.log(plain.item(row, token) or LEAST)
            if token != rules.end and (draft.plan.forced or not draft.plan.stops_loops or not _loops(draft.tokens)):
                going.append(row)
        if not going or step + 1 == rules.most_tokens:
            break
        live, rows = [live[row] for row in going], np.array(going)
        reading.advance(rows, tokens[rows])
    return drafts


def _next_tokens(shares: np.ndarray, plans: Sequence[Plan], step: int, rules: Rules) -> np.ndarray:
    tokens = shares.argmax(1)
    if sampled := [row for row, plan in enumerate(plans) if plan.dice]:
        best, ids = likeliest(shares[sampled], rules.top_k)
        bounds = np.exp((best - best[:, :1]) / rules.temperature).cumsum(1)
        dice = np.array([[plans[row].dice[step]] for row in sampled]) * bounds[:, -1:]
        tokens[sampled] = ids[np.arange(len(ids)), (bounds < dice).sum(1)]
    if forced := [row for row, plan in enumerate(plans) if plan.forced]:
        tokens[forced] = [plans[row].forced[step] for row in forced]
    return tokens


def _loops(tokens: list[int]) -> bool:
    if tokens.count(tokens[-1]) < _LOOP_REPEATS:
        return False
    ending = tokens[-_LOOP_LENGTH:]
    return sum(tokens[i : i + _LOOP_LENGTH] == ending for i in range(len(tokens))) >= _LOOP_REPEATS
