"""From the validation split: how far to trust the network, when to keep quiet, and whether the model beats lookup."""

import math
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from rejoinder.dialogues.corpus import Corpus
from rejoinder.dialogues.dialogue import Dialogue, Turn, reply_count
from rejoinder.dialogues.speakers import EVERYONE
from rejoinder.evaluation import baselines
from rejoinder.evaluation.cases import make_cases
from rejoinder.evaluation.keystrokes import completions_of, type_reply
from rejoinder.evaluation.metrics import matches, mean_over_cases
from rejoinder.privacy.lexicon import Lexicon
from rejoinder.recipes.settings import ReplySettings
from rejoinder.safety.screening import Verdict, screen
from rejoinder.store.config import Calibration, Comparison
from rejoinder.store.folder import Model
from rejoinder.suggest.familiarity import ood_score, unknown_words
from rejoinder.suggest.responder import Responder
from rejoinder.suggest.types import Answer, Request, texts_of
from rejoinder.training.schedule import CHECKING_SHARE

_MAX_CASES = 2000
_LOOKED_AMONG = 100_000  # replies, at most
_ANSWERED, _ANSWERED_WITH_TOPICS = 0.96, 0.99  # of familiar conversations, by their words
_FEW_CASES = 30
_MIN_LIMIT, _MIN_LIMIT_IF_FEW = 1.0, 6.0
_AT_ONCE = 8
_TYPED_SHARE = 0.15  # of the checked replies
_TIME_TO_SCORE, _TIME_TO_WRITE, _TIME_TO_TYPE = 0.4, 0.3, 0.3  # shares of the time for checking

_Result = TypeVar("_Result")


def validation_cases(corpus: Corpus) -> list[Dialogue]:
    return make_cases(corpus.valid, [EVERYONE] if EVERYONE in corpus.repliers else [], _MAX_CASES)


def with_calibration(model: Model, corpus: Corpus, chooses_mixture: bool = True) -> Model:
    """`corpus` is unscrubbed, so that the figures are those that an agent would see."""
    recipe, responder = model.config.recipe, Responder(model)
    cases = validation_cases(corpus)
    order = list(range(len(cases)))
    random.Random(0).shuffle(order)
    cases = [cases[index] for index in order]
    histories = [responder.situation(case).worded for case in cases]
    rate, limit = familiar_range(histories, model.lexicon, _ANSWERED_WITH_TOPICS if model.topics else _ANSWERED)
    calibration = Calibration(unknown_rate=rate, most_strangeness=limit)
    if recipe.has_acts:  # its fit score is its confidence, and word overlap says little of open chat
        return replace(model, config=model.config.model_copy(update={"calibration": calibration}))

    cases = cases[: recipe.training.checked_replies]
    cases = [case for case in cases if screen(case.turns) is not Verdict.CRISIS] or cases  # those get no suggestion
    seconds = math.inf if recipe.training.steps else 60 * CHECKING_SHARE * recipe.training.minutes
    if model.memory and recipe.has_network and chooses_mixture:
        answers = _choose_mixture(responder, cases, seconds)
    else:
        answers = _answers(responder, cases, seconds)
    checked = cases[: len(answers)]
    ours = _matches(answers, checked)
    looked_up = baselines.lookup(_for_lookup(corpus.train), checked, Request.n)
    theirs = matches(looked_up, [case.references for case in checked])
    slope, intercept = _line([sum(suggestion.score for suggestion in answer) for answer in answers], ours / 100)
    in_order = np.argsort(order[: len(checked)])
    lead = mean_over_cases((ours - theirs)[in_order], [checked[index] for index in in_order])
    found = Comparison(
        replies=len(checked), match=ours.mean(), lookup_match=theirs.mean(), margin=lead.high - lead.value
    )
    changes = {
        "recipe": recipe.model_copy(update={"reply": responder.settings}),
        "calibration": calibration.model_copy(update={"intercept": intercept, "slope": slope}),
        "summary": model.config.summary.model_copy(update={"comparison": found}),
    }
    return replace(model, config=model.config.model_copy(update=changes))


def _choose_mixture(responder: Responder, cases: Sequence[Dialogue], seconds: float) -> list[Answer]:
    """Leave the responder with those of the network's jobs that help, and give its answers.

    At equal match, scoring gives replies that read better, so it stays unless it loses more than a standard error.
    Writing makes an answer several times as slow, so it must gain two.
    """
    wanted = responder.settings
    best = responder.settings = wanted.model_copy(update={"scoring": False, "writing": False, "typing_share": 0.0})
    answers = _answers(responder, cases, math.inf)
    for job, share, standard_errors in (("scoring", _TIME_TO_SCORE, -1), ("writing", _TIME_TO_WRITE, 2)):
        if not getattr(wanted, job):
            continue
        responder.settings = best.model_copy(update={job: True})
        tried = _answers(responder, cases[: len(answers)], share * seconds)
        gains = _matches(tried, cases) - _matches(answers[: len(tried)], cases)
        if gains.mean() > standard_errors * gains.std() / math.sqrt(len(gains)):
            best, answers = responder.settings, tried

    def saved(settings: ReplySettings, typed: Sequence[Dialogue], seconds: float) -> list[int]:
        responder.settings, complete = settings, completions_of(responder)
        return _within(seconds, lambda batch: [type_reply(case, complete).saved for case in batch], typed, at_once=1)

    mixed = best.model_copy(update={"typing_share": wanted.typing_share})
    with_network = saved(mixed, cases[: math.ceil(_TYPED_SHARE * len(cases))], _TIME_TO_TYPE * seconds)
    alone = saved(best, cases[: len(with_network)], math.inf)
    responder.settings = mixed if sum(with_network) > sum(alone) else best
    return answers


def _answers(responder: Responder, cases: Sequence[Dialogue], seconds: float) -> list[Answer]:
    return _within(seconds, lambda batch: list(responder.answer(batch, Request(always=True))), cases, _AT_ONCE)


def _within(
    seconds: float, work: Callable[[Sequence[Dialogue]], list[_Result]], cases: Sequence[Dialogue], at_once: int
) -> list[_Result]:
    """The results for as many of the first cases as the time allows, and for some at least."""
    deadline, results = time.monotonic() + seconds, list[_Result]()
    while len(results) < len(cases) and (not results or time.monotonic() < deadline):
        results += work(cases[len(results) : len(results) + at_once])
    return results


def _matches(answers: Sequence[Answer], cases: Sequence[Dialogue]) -> np.ndarray:
    return matches(texts_of(answers), [case.references for case in cases[: len(answers)]])


def _for_lookup(dialogues: Sequence[Dialogue]) -> Sequence[Dialogue]:
    replies = reply_count(dialogues)
    return dialogues[:: math.ceil(replies / _LOOKED_AMONG)]


def familiar_range(
    histories: Sequence[Sequence[Turn]], lexicon: Lexicon, answered: float = _ANSWERED
) -> tuple[float, float]:
    """The rate of unknown words in familiar turns, and the strangeness that nearly all familiar turns stay within."""
    known = lexicon.known
    unknown = [flag for turns in histories for flag in unknown_words(turns[-1].text, known)]
    rate = min((sum(unknown) + 0.5) / (len(unknown) + 1), 0.45)
    limit = np.quantile([ood_score(turns, known, rate) for turns in histories], answered, method="higher")
    return rate, max(float(limit), _MIN_LIMIT if len(histories) >= _FEW_CASES else _MIN_LIMIT_IF_FEW)


def _line(expected: Sequence[float], achieved: np.ndarray) -> tuple[float, float]:
    """Least squares, with a slope that is drawn towards 1 where the points say little, and is never negative."""
    centred, pull = np.array(expected) - np.mean(expected), 0.05
    slope = max(float((centred @ achieved + pull) / (centred @ centred + pull)), 0.0)
    return slope, float(achieved.mean() - slope * np.mean(expected))
