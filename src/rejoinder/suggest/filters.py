"""The filters that a candidate reply must pass, in order, before any is chosen."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from rejoinder.dialogues.dialogue import ASSISTANT, Turn
from rejoinder.safety.gender import GivenGenders
from rejoinder.safety.screening import Verdict, is_cheerful
from rejoinder.suggest import types as answers
from rejoinder.suggest.guards import is_near_duplicate
from rejoinder.suggest.offence import ProfanityFilter
from rejoinder.suggest.question import Question
from rejoinder.suggest.types import Candidate, Pool

_SYMPATHY = 0.08  # a model with acts that gives sympathising this chance has noticed bad news too


class Filter(NamedTuple):
    drops: Callable[[str], bool]
    reason: str  # given if it leaves no reply
    reads_typed: bool = True  # otherwise it judges a completion by its own words, which is quicker


def reply_filters(
    question: Question, pool: Pool, offence: ProfanityFilter, is_everyday: bool, is_approved: bool
) -> list[Filter]:
    request = question.request
    filters = [Filter(lambda reply: offence.found_in(reply, is_approved), answers.WITHHELD)]
    calls_for_sympathy = bool(pool.acts) and pool.code_prior[pool.acts.index("sympathise")] >= _SYMPATHY
    if question.verdict is Verdict.BAD_NEWS or calls_for_sympathy:
        filters.append(Filter(is_cheerful, answers.CHEERFUL, reads_typed=False))
    if is_everyday and not is_approved:
        genders = GivenGenders.in_turns([*question.turns, Turn(ASSISTANT, request.prefix or request.like)])
        filters.append(Filter(genders.are_exceeded_by, answers.GENDERED))
    filters.append(
        Filter(lambda reply: any(is_near_duplicate(reply, other) for other in request.others), answers.NO_REPLY)
    )
    return filters


def apply_filters(
    filters: Sequence[Filter], typed: str, candidates: list[Candidate]
) -> tuple[list[Candidate], str | None]:
    """The candidates that pass and, if there are none, why. Each continues `typed`, the agent's own words."""
    for drops, reason, reads_typed in filters if candidates else ():
        opening = (
            typed if typed and reads_typed and not drops(typed) else ""
        )  # no reply is dropped for what the agent typed
        candidates = [candidate for candidate in candidates if not drops(opening + candidate.text)]
        if not candidates:
            return [], reason
    return candidates, None


class Gate:
    """The same filters for one candidate at a time, so that only those about to be shown need be checked."""

    def __init__(self, question: Question, filters: Sequence[Filter]) -> None:
        self._question, self._filters = question, filters
        self._taken = list[str]()
        self.reason: str | None = None  # why the first was refused

    def rule_out(self, reply: str) -> None:
        self._taken.append(reply)

    def admit(self, text: str) -> str | None:
        """The whole reply as the agent sees it, unless it fails a filter or says what an admitted one does."""
        question, candidate = self._question, Candidate(text, 0.0, 0, 0.0)
        shown = (
            [replace(candidate, text=question.situation.fill(text))]
            if question.approved
            else question.shown([candidate])
        )
        passed, reason = apply_filters(self._filters, question.typed, shown)
        self.reason = self.reason or reason
        reply = question.typed + passed[0].text if passed else None
        if reply is None or any(is_near_duplicate(reply, other) for other in self._taken):
            return None
        self._taken.append(reply)
        return reply
