"""The filters that a candidate reply must pass, in order, before any is chosen."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from rejoinder.corpus.dialogue import ASSISTANT, Turn
from rejoinder.safety.gender import GivenGenders
from rejoinder.safety.screening import Verdict, is_cheerful
from rejoinder.suggest import answers
from rejoinder.suggest.guards import say_the_same
from rejoinder.suggest.offence import Offence
from rejoinder.suggest.pool import Candidate, Pool
from rejoinder.suggest.question import Question

_SYMPATHY = 0.08  # a model with acts that gives sympathising this chance has noticed bad news too


class Filter(NamedTuple):
    drops: Callable[[str], bool]
    reason: str  # given if it leaves no reply


def reply_filters(question: Question, pool: Pool, offence: Offence, is_everyday: bool) -> list[Filter]:
    request, is_approved = question.request, question.approved is not None
    filters = [Filter(lambda reply: offence.found_in(reply, is_approved), answers.WITHHELD)]
    calls_for_sympathy = bool(pool.acts) and pool.code_prior[pool.acts.index("sympathise")] >= _SYMPATHY
    if question.verdict is Verdict.BAD_NEWS or calls_for_sympathy:
        filters.append(Filter(is_cheerful, answers.CHEERFUL))
    if is_everyday and not is_approved:
        genders = GivenGenders.in_turns([*question.turns, Turn(ASSISTANT, request.prefix or request.like)])
        filters.append(Filter(genders.are_exceeded_by, answers.GENDERED))
    filters.append(Filter(lambda reply: any(say_the_same(reply, other) for other in request.others), answers.NO_REPLY))
    return filters


def apply_filters(
    filters: Sequence[Filter], typed: str, candidates: list[Candidate]
) -> tuple[list[Candidate], str | None]:
    """The candidates that pass and, if there are none, why. Each continues `typed`, the agent's own words."""
    for drops, reason in filters if candidates else ():
        opening = "" if typed and drops(typed) else typed  # no reply is dropped for what the agent typed
        candidates = [candidate for candidate in candidates if not drops(opening + candidate.text)]
        if not candidates:
            return [], reason
    return candidates, None
