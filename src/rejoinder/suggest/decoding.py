"""Writing many replies at once, each greedily, by sampling, or forced to a given text. It deals in token ids only."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from rejoinder.dialogues.tokenizer import TurnTokenizer
from rejoinder.engine.base import DecodingState, NextTokens
from rejoinder.model.constants import NO_CODE

MIN_PROBABILITY = 1e-37  # stands for a probability too small for fp32

# A reply is taken to loop once its last four tokens have occurred three times.
_LOOP_LENGTH = 4
_LOOP_REPEATS = 3
_COMMON_TOKENS = 1024  # a vocabulary begins with its commonest tokens


@dataclass(frozen=True)
class GenerationConfig:
    end: int  # the token that ends a reply
    banned: np.ndarray  # token ids
    max_tokens: int
    temperature: float
    top_k: int


class PrefixConstraint:
    """Makes a reply begin with what the agent has typed.

    The last word may be unfinished, so the reply is held to its letters, and not to the tokens they would have alone.
    """

    def __init__(self, tokenizer: TurnTokenizer, text: str, is_scored: bool = False) -> None:
        """If the prefix `is_scored`, its probability counts towards the reply's."""
        self._is_scored = is_scored
        self._tokenizer = tokenizer.tokenizer
        self._vocabulary = tokenizer.vocabulary
        encoding = self._tokenizer.encode(f" {text}", add_special_tokens=False)
        last_word_start = encoding.word_ids.index(encoding.word_ids[-1]) if encoding.ids else 0
        self._fixed_tokens = encoding.ids[:last_word_start]
        self._last_word = "".join(encoding.tokens[last_word_start:])
        self._tokens_spelling = dict[str, list[int]]()

    def condition(self, probs: np.ndarray, written: list[int]) -> None:
        """Condition one row's next-token distribution on the prefix, in place."""
        if allowed := self._allowed(written):
            kept = np.maximum(probs[allowed], MIN_PROBABILITY)
            probs[:] = 0
            probs[allowed] = kept if self._is_scored else kept / kept.sum()

    def _allowed(self, written: list[int]) -> list[int]:
        """The tokens that may come next. The list is empty once the prefix is complete, and any token may."""
        if len(written) < len(self._fixed_tokens):
            return [self._fixed_tokens[len(written)]]
        spelt = "".join(str(self._tokenizer.id_to_token(token)) for token in written[len(self._fixed_tokens) :])
        rest = self._last_word[len(spelt) :]
        if not rest:
            return []
        if rest not in self._tokens_spelling:
            # They are sorted since the vocabulary's order, and with it a sum's last digits, differs between processes.
            self._tokens_spelling[rest] = sorted(
                token for text, token in self._vocabulary.items() if text.startswith(rest) or rest.startswith(text)
            )
        return self._tokens_spelling[rest]


@dataclass(frozen=True)
class DecodeSpec:
    """How one reply is to be written. All its randomness is in here, so that its neighbours cannot affect it."""

    context_index: int  # in the batch
    noise: np.ndarray  # for z
    code: int = NO_CODE
    uniforms: Sequence[float] = ()  # a random number for each step, if it is sampled
    forced: Sequence[int] = ()  # its tokens, if it is only to be scored
    prefix: PrefixConstraint | None = None
    stops_loops: bool = True


@dataclass
class Hypothesis:
    """A reply as far as it has been written."""

    spec: DecodeSpec
    tokens: list[int] = field(default_factory=list)
    log_prob: float = 0.0
    fit: float = 0.0  # the fit head's output before its last token, where the model has one


def decode(state: DecodingState, specs: Sequence[DecodeSpec], config: GenerationConfig) -> list[Hypothesis]:
    """A hypothesis for each spec. They must come in the order of their contexts. A finished row costs nothing more."""
    hypotheses = [Hypothesis(spec) for spec in specs]
    live = hypotheses
    begin_rows(state, specs)
    for step in range(config.max_tokens):
        distributions = constrained_next_tokens(state, live, config)
        tokens = _choose_tokens(distributions, [hypothesis.spec for hypothesis in live], step, config)
        plain_rows = distributions.plain.tolist()
        unfinished = []
        for row, (hypothesis, token) in enumerate(zip(live, tokens, strict=True)):
            hypothesis.tokens.append(token)
            hypothesis.log_prob += math.log(distributions.table.item(plain_rows[row], token) or MIN_PROBABILITY)
            hypothesis.fit = distributions.fit_of(row)
            if token != config.end and not _is_looping(hypothesis):
                unfinished.append(row)
        if not unfinished or step + 1 == config.max_tokens:
            break
        live = [live[row] for row in unfinished]
        state.advance(np.array(unfinished), np.array([hypothesis.tokens[-1] for hypothesis in live]))
    return hypotheses


def begin_rows(state: DecodingState, specs: Sequence[DecodeSpec]) -> None:
    context_indices = np.array([spec.context_index for spec in specs])
    codes = np.array([spec.code for spec in specs])
    state.begin(context_indices, codes, np.array([spec.noise for spec in specs]))


def constrained_next_tokens(state: DecodingState, live: Sequence[Hypothesis], config: GenerationConfig) -> NextTokens:
    """The next-token distributions, given each reply's prefix, and without banned tokens or an empty reply."""
    distributions = state.next_tokens()
    if any(hypothesis.spec.prefix for hypothesis in live):
        # Rows may share a distribution, so each gets copies of its own to be changed.
        table = distributions.table[np.concatenate([distributions.steered, distributions.plain])]
        steered, plain = np.split(np.arange(2 * len(live)), 2)
        distributions = NextTokens(table, steered, plain, distributions.fit)
        for probs, hypothesis in zip(table, [*live, *live], strict=True):
            if hypothesis.spec.prefix:
                hypothesis.spec.prefix.condition(probs, hypothesis.tokens)
    distributions.table[:, config.banned] = 0
    if not live[0].tokens:
        distributions.table[:, config.end] = 0
    return distributions


def top_k(probs: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The logarithms of each row's k largest probabilities in falling order, and their tokens."""
    k = min(k, probs.shape[1])
    # The k-th best of the common tokens is a lower bound for the top k. Few tokens reach it, and only they are sorted.
    bounds = np.partition(probs[:, : _COMMON_TOKENS + k], -k)[:, -k]
    tokens = np.empty((len(probs), k), np.int64)
    for row, (own, bound) in enumerate(zip(probs, bounds, strict=True)):
        (contenders,) = (own >= bound).nonzero()
        tokens[row] = contenders[(-own[contenders]).argsort()[:k]]
    with np.errstate(divide="ignore"):
        return np.log(probs[np.arange(len(probs))[:, None], tokens]), tokens


def _choose_tokens(
    distributions: NextTokens, specs: Sequence[DecodeSpec], step: int, config: GenerationConfig
) -> list[int]:
    """Each row's next token. Rows that are sampled from the same distribution share the work on it."""
    rows = list(zip(specs, distributions.steered.tolist(), strict=True))
    sampled = list({index for spec, index in rows if spec.uniforms})
    log_probs, best_tokens = top_k(distributions.table[sampled], config.top_k)
    weights = np.exp((log_probs - log_probs[:, :1]) / config.temperature)
    cumulative = dict(zip(sampled, weights.cumsum(1).tolist(), strict=True))
    options = dict(zip(sampled, best_tokens.tolist(), strict=True))
    tokens = []
    for spec, index in rows:
        if spec.uniforms:
            drawn = spec.uniforms[step] * cumulative[index][-1]
            tokens.append(options[index][bisect_left(cumulative[index], drawn)])
        elif spec.forced:
            tokens.append(spec.forced[step])
        else:
            tokens.append(int(distributions.table[index].argmax()))
    return tokens


def _is_looping(hypothesis: Hypothesis) -> bool:
    tokens = hypothesis.tokens
    if hypothesis.spec.forced or not hypothesis.spec.stops_loops or tokens.count(tokens[-1]) < _LOOP_REPEATS:
        return False
    ending = tokens[-_LOOP_LENGTH:]
    return sum(tokens[start : start + _LOOP_LENGTH] == ending for start in range(len(tokens))) >= _LOOP_REPEATS
