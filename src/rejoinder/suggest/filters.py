"""The filters that drop a candidate reply. `FILTERS` lists them all, in the order in which they apply.

A strict filter may leave no candidate. A soft one keeps them all if it would leave none. Comparing a candidate with
the replies that are already chosen is a part of selecting, and no filter.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import tee
from typing import NamedTuple

from rejoinder.safety.gender import GivenGenders
from rejoinder.safety.screening import is_cheerful
from rejoinder.suggest.duplicates import is_near_duplicate
from rejoinder.suggest.offence import ProfanityFilter
from rejoinder.suggest.types import CHEERFUL, GENDERED, NO_REPLY, WITHHELD, Candidate
from rejoinder.text.placeholders import PLACEHOLDER, has_gap
from rejoinder.text.words import ngrams, words

_MIN_PLAUSIBILITY = 1e-3  # a less plausible candidate would only be padding
_DELIBERATE = 0.01  # the probability from which a reply that repeats itself is taken for the team's way of writing
_MISSPELT_PLACEHOLDER = re.compile(r"\[(?:your\b|[^\]]*(?:\[|$))|^[^\[]*\]")  # in a text without the well-spelt ones


class Stage(Enum):
    """The point on a candidate's way at which a filter sees it."""

    DECODED = auto()  # the network has just written it. The papers' protocols and approved replies skip this stage
    UNFILLED = auto()  # it still has the model's placeholders
    FILLED = auto()  # it reads as the agent would see it, less the whole words that the agent has typed
    SELECTING = auto()  # if dropped now, it still counts among the things that the true reply may be


class Strictness(Enum):
    STRICT = auto()
    SOFT = auto()


@dataclass(frozen=True)
class FilterContext:
    """What the filters know about one question. A field at its default turns off the filter that reads it."""

    special_tokens: Collection[str] = ()
    has_memory: bool = False
    is_saved: bool = False  # the candidates are the team's macros or approved replies
    is_scrubbed: bool = False  # the model learned from text with placeholders
    scrubbed_prefix: str = ""  # all that the agent has typed, as the model reads it
    typed: str = ""  # the whole words that the agent has typed
    unfinished: str = ""  # the rest of what the agent has typed
    profanity: ProfanityFilter | None = None
    is_bad_news: bool = False
    genders: GivenGenders | None = None
    others: Sequence[str] = ()  # the replies not to suggest again
    example: str = ""  # the reply that the suggestions are to be like
    code: int | None = None  # the only act that is wanted of an approved list
    plausibility: Mapping[str, float] | None = None  # of each text, in a network's set choice


@dataclass(frozen=True)
class Filter:
    stage: Stage
    strictness: Strictness
    drops: Callable[[Candidate, FilterContext], bool]
    reason: str | None = None  # what the answer says if this filter leaves no reply
    reads_typed: bool = False  # it judges a completion together with the typed words, which is slower


class Filtered(NamedTuple):
    candidates: list[Candidate]
    reason: str | None = None  # why there are none, if the filter that dropped the last gives a reason


Fill = Callable[[list[Candidate]], list[Candidate]]  # turns unfilled candidates into filled ones


def _is_broken(candidate: Candidate, context: FilterContext) -> bool:
    """It has no word or emoji, or it has half a character, a control character or a spelled-out special token."""
    text = candidate.text
    has_control = any(unicodedata.category(char) == "Cc" and char != "\n" for char in text)
    has_special_token = any(token in text for token in context.special_tokens)
    return not words(text) or "\ufffd" in text or has_control or has_special_token


def _is_cut_off(candidate: Candidate, context: FilterContext) -> bool:
    return candidate.is_cut_off


def _has_gap_beside_a_memory(candidate: Candidate, context: FilterContext) -> bool:
    """The memory has whole replies to offer in its place."""
    return context.has_memory and has_gap(candidate.text)


def _ignores_prefix(candidate: Candidate, context: FilterContext) -> bool:
    return not candidate.text.startswith(context.scrubbed_prefix)


def _has_gap_or_misspelt_placeholder(candidate: Candidate, context: FilterContext) -> bool:
    if context.is_saved or not context.is_scrubbed:
        return False
    written = candidate.text.removeprefix(context.scrubbed_prefix)
    return has_gap(written) or bool(_MISSPELT_PLACEHOLDER.search(PLACEHOLDER.sub("", written)))


def _is_only_blanks(candidate: Candidate, context: FilterContext) -> bool:
    """A completion may be a blank alone, since the typed words go before it."""
    if context.is_saved or context.scrubbed_prefix:
        return False
    return not words(PLACEHOLDER.sub("", candidate.text))


def _adds_nothing_to_prefix(candidate: Candidate, context: FilterContext) -> bool:
    return bool(context.scrubbed_prefix) and not candidate.text.removeprefix(context.unfinished).strip()


def _is_offensive(candidate: Candidate, context: FilterContext) -> bool:
    return context.profanity is not None and context.profanity.found_in(candidate.text, context.is_saved)


def _cheers_at_bad_news(candidate: Candidate, context: FilterContext) -> bool:
    return context.is_bad_news and is_cheerful(candidate.text)


def _guesses_a_gender(candidate: Candidate, context: FilterContext) -> bool:
    return context.genders is not None and context.genders.are_exceeded_by(candidate.text)


def _is_ruled_out(candidate: Candidate, context: FilterContext) -> bool:
    return any(is_near_duplicate(candidate.text, other) for other in context.others)


def _repeats_the_example(candidate: Candidate, context: FilterContext) -> bool:
    return bool(context.example) and is_near_duplicate(candidate.text, context.example)


def _is_another_act(candidate: Candidate, context: FilterContext) -> bool:
    return context.code is not None and candidate.code != context.code


def _is_implausible(candidate: Candidate, context: FilterContext) -> bool:
    return context.plausibility is not None and context.plausibility[candidate.text] < _MIN_PLAUSIBILITY


def _repeats_a_trigram(candidate: Candidate, context: FilterContext) -> bool:
    """In a network's set choice, an unlikely reply may not repeat a phrase of its own."""
    if context.plausibility is None or candidate.log_prob >= math.log(_DELIBERATE):
        return False
    trigrams = ngrams(words(candidate.text), 3)
    return len(set(trigrams)) < len(trigrams)


FILTERS = (
    Filter(Stage.DECODED, Strictness.STRICT, _is_broken),
    Filter(Stage.DECODED, Strictness.SOFT, _is_cut_off),
    Filter(Stage.DECODED, Strictness.STRICT, _has_gap_beside_a_memory),
    Filter(Stage.UNFILLED, Strictness.STRICT, _ignores_prefix),
    Filter(Stage.UNFILLED, Strictness.SOFT, _has_gap_or_misspelt_placeholder),
    Filter(Stage.FILLED, Strictness.SOFT, _is_only_blanks),
    Filter(Stage.FILLED, Strictness.STRICT, _adds_nothing_to_prefix),
    Filter(Stage.FILLED, Strictness.STRICT, _is_offensive, WITHHELD, reads_typed=True),
    Filter(Stage.FILLED, Strictness.STRICT, _cheers_at_bad_news, CHEERFUL),
    Filter(Stage.FILLED, Strictness.STRICT, _guesses_a_gender, GENDERED, reads_typed=True),
    Filter(Stage.FILLED, Strictness.STRICT, _is_ruled_out, NO_REPLY, reads_typed=True),
    Filter(Stage.SELECTING, Strictness.STRICT, _repeats_the_example),
    Filter(Stage.SELECTING, Strictness.STRICT, _is_another_act),
    Filter(Stage.SELECTING, Strictness.STRICT, _is_implausible),
    Filter(Stage.SELECTING, Strictness.SOFT, _repeats_a_trigram),
)
_FILTERS_AT = {stage: [rule for rule in FILTERS if rule.stage is stage] for stage in Stage}


def _no_other_passes(rule: Filter) -> bool:
    return False


def apply_filters(
    stage: Stage,
    candidates: list[Candidate],
    context: FilterContext,
    another_passes: Callable[[Filter], bool] = _no_other_passes,
) -> Filtered:
    """The candidates that pass one stage's filters.

    If they are only some of a question's candidates, `another_passes` tells whether one of the rest passes a filter.
    """
    if not candidates:
        return Filtered([])
    for rule in _FILTERS_AT[stage]:
        passing = _passing(rule, candidates, context)
        if passing:
            candidates = passing
        elif rule.strictness is Strictness.STRICT or another_passes(rule):
            return Filtered([], rule.reason)
        # Otherwise a soft filter would leave nothing, and so it keeps all.
    return Filtered(candidates)


def filter_and_fill(
    candidates: list[Candidate],
    context: FilterContext,
    fill: Fill,
    another_passes: Callable[[Filter], bool] = _no_other_passes,
) -> Filtered:
    """The candidates that the agent may see, filled in."""
    unfilled = apply_filters(Stage.UNFILLED, candidates, context, another_passes).candidates
    return apply_filters(Stage.FILLED, fill(unfilled), context, another_passes)


def _passing(rule: Filter, candidates: list[Candidate], context: FilterContext) -> list[Candidate]:
    # If the typed words fail by themselves they are left out, so that no reply is dropped for what the agent typed.
    typed = context.typed
    if rule.reads_typed and typed and not rule.drops(Candidate(typed), context):
        return [each for each in candidates if not rule.drops(replace(each, text=typed + each.text), context)]
    return [each for each in candidates if not rule.drops(each, context)]


class Gate:
    """Applies the filters to one candidate at a time. A memory has hundreds, and few come near to being shown."""

    def __init__(self, texts: Iterable[str], context: FilterContext, fill: Fill) -> None:
        """`texts` are all the candidates. They are read only when a soft filter drops one, until another passes it."""
        self._texts = texts
        self._context = context
        self._fill = fill
        self._is_passed = dict[Filter, bool]()
        self._admitted = list[str]()
        self.reason: str | None = None  # the first reason that a filter gave for a refusal

    def admit(self, text: str) -> str | None:
        """The whole reply as the agent sees it, or None if it fails a filter or repeats a reply that was admitted."""
        filled, reason = filter_and_fill([Candidate(text)], self._context, self._fill, self._another_passes)
        self.reason = self.reason or reason
        if not apply_filters(Stage.SELECTING, filled, self._context).candidates:
            return None
        reply = self._context.typed + filled[0].text
        if any(is_near_duplicate(reply, other) for other in self._admitted):
            return None
        self._admitted.append(reply)
        return reply

    def _another_passes(self, rule: Filter) -> bool:
        if rule not in self._is_passed:
            self._texts, texts = tee(self._texts)  # another filter may need to read them again
            self._is_passed[rule] = any(self._passes(rule, Candidate(text)) for text in texts)
        return self._is_passed[rule]

    def _passes(self, rule: Filter, candidate: Candidate) -> bool:
        arriving = [candidate]
        if rule.stage is Stage.FILLED:
            unfilled = apply_filters(Stage.UNFILLED, arriving, self._context, self._another_passes).candidates
            arriving = self._fill(unfilled)
        return bool(_passing(rule, arriving, self._context))
