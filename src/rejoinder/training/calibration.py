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
_MAX_LOOKUP_REPLIES = 100_000
_ANSWERED = 0.96  # the share of familiar conversations that the test of their words lets through
_ANSWERED_WITH_TOPICS = 0.99  # the same, where their meaning is tested too
_FEW_CASES = 30
_MIN_OOD_LIMIT = 1.0
_MIN_OOD_LIMIT_IF_FEW = 6.0
_MAX_UNKNOWN_RATE = 0.45
_SLOPE_PULL = 0.05
_ANSWERED_AT_ONCE = 8
_TYPED_SHARE = 0.15  # of the checked replies
# The shares of the time for checking that go to trying each job of the network.
_TIME_TO_SCORE = 0.4
_TIME_TO_WRITE = 0.3
_TIME_TO_TYPE = 0.3

_Result = TypeVar("_Result")


def validation_cases(corpus: Corpus) -> list[Dialogue]:
    return make_cases(corpus.valid, [EVERYONE] if EVERYONE in corpus.repliers else [], _MAX_CASES)


def with_calibration(model: Model, corpus: Corpus, chooses_mixture: bool = True) -> Model:
    """`corpus` is unscrubbed, so that the figures are those that an agent would see."""
    recipe = model.config.recipe
    responder = Responder(model)
    cases = validation_cases(corpus)
    order = list(range(len(cases)))
    random.Random(0).shuffle(order)
    cases = [cases[index] for index in order]
    histories = [responder.situation(case).with_rare_words for case in cases]
    rate, limit = familiar_range(histories, model.lexicon, _ANSWERED_WITH_TOPICS if model.topics else _ANSWERED)
    calibration = Calibration(unknown_rate=rate, most_strangeness=limit)
    if recipe.has_acts:  # its fit score is its confidence, and word overlap says little of open chat
        return replace(model, config=model.config.model_copy(update={"calibration": calibration}))

    cases = cases[: recipe.training.checked_replies]
    cases = [case for case in cases if screen(case.turns) is not Verdict.CRISIS] or cases  # those get no suggestion
    seconds = math.inf if recipe.training.steps else 60 * CHECKING_SHARE * recipe.training.minutes
    if model.memory and recipe.has_network and chooses_mixture:
        wanted = responder.settings
        answers = _choose_answering_jobs(responder, wanted, cases, seconds)
        _choose_typing_share(responder, wanted.typing_share, cases, _TIME_TO_TYPE * seconds)
    else:
        answers = _answers(responder, cases, seconds)
    checked = cases[: len(answers)]
    ours = _matches(answers, checked)
    looked_up = baselines.lookup(_for_lookup(corpus.train), checked, Request.n)
    theirs = matches(looked_up, [case.references for case in checked])
    expected = [sum(suggestion.score for suggestion in answer) for answer in answers]
    slope, intercept = _fit_line(expected, ours / 100)
    in_order = np.argsort(order[: len(checked)])  # which brings the cases of one conversation together again
    lead = mean_over_cases((ours - theirs)[in_order], [checked[index] for index in in_order])
    comparison = Comparison(replies=len(checked), match=ours.mean(), lookup_match=theirs.mean(), margin=lead.margin)
    changes = {
        "recipe": recipe.model_copy(update={"reply": responder.settings}),
        "calibration": calibration.model_copy(update={"intercept": intercept, "slope": slope}),
        "summary": model.config.summary.model_copy(update={"comparison": comparison}),
    }
    return replace(model, config=model.config.model_copy(update=changes))


def _choose_answering_jobs(
    responder: Responder, wanted: ReplySettings, cases: Sequence[Dialogue], seconds: float
) -> list[Answer]:
    """Leave scoring and writing on in the responder only where they help, and give its answers.

    At equal match, scoring gives replies that read better, so it stays unless it loses more than a standard error.
    Writing makes an answer several times as slow, so it must gain two.
    """
    best = wanted.model_copy(update={"scoring": False, "writing": False, "typing_share": 0.0})
    responder.settings = best
    answers = _answers(responder, cases, math.inf)
    for job, share, standard_errors in (("scoring", _TIME_TO_SCORE, -1), ("writing", _TIME_TO_WRITE, 2)):
        if not getattr(wanted, job):
            continue
        responder.settings = best.model_copy(update={job: True})
        tried = _answers(responder, cases[: len(answers)], share * seconds)
        gains = _matches(tried, cases) - _matches(answers[: len(tried)], cases)
        if gains.mean() > standard_errors * gains.std() / math.sqrt(len(gains)):
            best = responder.settings
            answers = tried
    responder.settings = best
    return answers


def _choose_typing_share(responder: Responder, share: float, cases: Sequence[Dialogue], seconds: float) -> None:
    """Give the network this share in the responder's completions, if that saves more keystrokes."""
    memory_alone = responder.settings
    mixed = memory_alone.model_copy(update={"typing_share": share})
    responder.settings = mixed
    with_network = _keystrokes_saved(responder, cases[: math.ceil(_TYPED_SHARE * len(cases))], seconds)
    responder.settings = memory_alone
    without_network = _keystrokes_saved(responder, cases[: len(with_network)], math.inf)
    if sum(with_network) > sum(without_network):
        responder.settings = mixed


def _keystrokes_saved(responder: Responder, cases: Sequence[Dialogue], seconds: float) -> list[int]:
    complete = completions_of(responder)
    return _within(seconds, lambda batch: [type_reply(case, complete).saved for case in batch], cases, at_once=1)


def _answers(responder: Responder, cases: Sequence[Dialogue], seconds: float) -> list[Answer]:
    request = Request(always=True)
    return _within(seconds, lambda batch: list(responder.answer(batch, request)), cases, _ANSWERED_AT_ONCE)


def _within(
    seconds: float, work: Callable[[Sequence[Dialogue]], list[_Result]], cases: Sequence[Dialogue], at_once: int
) -> list[_Result]:
    """Give the results for as many of the first cases as the time allows, and for one batch at least."""
    deadline = time.monotonic() + seconds
    results: list[_Result] = []
    while len(results) < len(cases) and (not results or time.monotonic() < deadline):
        results += work(cases[len(results) : len(results) + at_once])
    return results


def _matches(answers: Sequence[Answer], cases: Sequence[Dialogue]) -> np.ndarray:
    return matches(texts_of(answers), [case.references for case in cases[: len(answers)]])


def _for_lookup(dialogues: Sequence[Dialogue]) -> Sequence[Dialogue]:
    return dialogues[:: math.ceil(reply_count(dialogues) / _MAX_LOOKUP_REPLIES)]


def familiar_range(
    histories: Sequence[Sequence[Turn]], lexicon: Lexicon, answered: float = _ANSWERED
) -> tuple[float, float]:
    """Give the rate of unknown words in familiar turns, and the out-of-distribution score that few of them exceed."""
    known = lexicon.known
    unknown = [flag for turns in histories for flag in unknown_words(turns[-1].text, known)]
    rate = min((sum(unknown) + 0.5) / (len(unknown) + 1), _MAX_UNKNOWN_RATE)
    limit = np.quantile([ood_score(turns, known, rate) for turns in histories], answered, method="higher")
    return rate, max(float(limit), _MIN_OOD_LIMIT if len(histories) >= _FEW_CASES else _MIN_OOD_LIMIT_IF_FEW)


def _fit_line(expected: Sequence[float], achieved: np.ndarray) -> tuple[float, float]:
    """Give the slope and the intercept by least squares.

    The slope is drawn towards 1 where the points say little, and is never negative.
    """
    centred = np.array(expected) - np.mean(expected)
    slope = max(float((centred @ achieved + _SLOPE_PULL) / (centred @ centred + _SLOPE_PULL)), 0.0)
    return slope, float(achieved.mean() - slope * np.mean(expected))
