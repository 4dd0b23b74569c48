"""After training: when the model should keep quiet, and whether it beats lookup, both from the validation split."""

import math
import random
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rejoinder.corpus.dialogue import Dialogue, Turn, reply_count
from rejoinder.corpus.loading import Corpus
from rejoinder.corpus.privacy.lexicon import Lexicon
from rejoinder.corpus.speakers import EVERYONE
from rejoinder.evaluation import floors
from rejoinder.evaluation.cases import make_cases
from rejoinder.evaluation.metrics import matches, mean_over_cases
from rejoinder.store.config import Calibration, Comparison
from rejoinder.store.folder import Model
from rejoinder.suggest.answers import Answer, Request, texts_of
from rejoinder.suggest.familiarity import strangeness, unknown_words
from rejoinder.suggest.responder import Responder
from rejoinder.training.schedule import CHECKING_SHARE

_MOST_CASES = 2000
_LOOKED_AMONG = 100_000  # replies, at most
_ANSWERED = 0.96  # of familiar conversations
_FEW_CASES = 30
_LEAST_LIMIT, _LEAST_LIMIT_IF_FEW = 1.0, 6.0
_AT_ONCE = 8


def with_calibration(model: Model, corpus: Corpus) -> Model:
    """`corpus` is unscrubbed, so that the figures are those that an agent would see."""
    limits, responder = model.config.recipe.training, Responder(model)
    cases = make_cases(corpus.valid, [EVERYONE] if EVERYONE in corpus.repliers else [], _MOST_CASES)
    order = list(range(len(cases)))
    random.Random(0).shuffle(order)
    cases = [cases[index] for index in order]
    deadline = math.inf if limits.steps else time.monotonic() + 60 * CHECKING_SHARE * limits.minutes
    rate, limit = familiar_range([responder.situation(case).worded for case in cases], model.lexicon)
    if model.config.recipe.has_acts:  # its fit score is its confidence, and word overlap says little of open chat
        calibration = Calibration(unknown_rate=rate, most_strangeness=limit)
        return replace(model, config=model.config.model_copy(update={"calibration": calibration}))
    cases = cases[: limits.checked_replies]
    looked_up, answers = floors.lookup(_for_lookup(corpus.train), cases, Request.n), list[Answer]()
    while len(answers) < len(cases) and (not answers or time.monotonic() < deadline):
        answers += responder.answer(cases[len(answers) : len(answers) + _AT_ONCE], Request(always=True))
    checked = cases[: len(answers)]
    references = [case.references for case in checked]
    ours = matches(texts_of(answers), references)
    theirs = matches(looked_up[: len(checked)], references)
    slope, intercept = _line([sum(suggestion.score for suggestion in answer) for answer in answers], ours / 100)
    in_order = np.argsort(order[: len(checked)])
    lead = mean_over_cases((ours - theirs)[in_order], [checked[index] for index in in_order])
    calibration = Calibration(unknown_rate=rate, most_strangeness=limit, intercept=intercept, slope=slope)
    found = Comparison(
        replies=len(checked), match=ours.mean(), lookup_match=theirs.mean(), margin=lead.high - lead.value
    )
    summary = model.config.summary.model_copy(update={"comparison": found})
    return replace(model, config=model.config.model_copy(update={"calibration": calibration, "summary": summary}))


def _for_lookup(dialogues: Sequence[Dialogue]) -> Sequence[Dialogue]:
    replies = reply_count(dialogues)
    return dialogues[:: math.ceil(replies / _LOOKED_AMONG)]


def familiar_range(histories: Sequence[Sequence[Turn]], lexicon: Lexicon) -> tuple[float, float]:
    """The rate of unknown words in familiar turns, and the strangeness that nearly all familiar turns stay within."""
    known = lexicon.known
    unknown = [flag for turns in histories for flag in unknown_words(turns[-1].text, known)]
    rate = min((sum(unknown) + 0.5) / (len(unknown) + 1), 0.45)
    limit = np.quantile([strangeness(turns, known, rate) for turns in histories], _ANSWERED, method="higher")
    return rate, max(float(limit), _LEAST_LIMIT if len(histories) >= _FEW_CASES else _LEAST_LIMIT_IF_FEW)


def _line(expected: Sequence[float], achieved: np.ndarray) -> tuple[float, float]:
    """Least squares, with a slope that is drawn towards 1 where the points say little, and is never negative."""
    centred, pull = np.array(expected) - np.mean(expected), 0.05
    slope = max(float((centred @ achieved + pull) / (centred @ centred + pull)), 0.0)
    return slope, float(achieved.mean() - slope * np.mean(expected))
