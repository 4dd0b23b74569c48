"""Quality against the share of conversations that get an answer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.evaluation.metrics import Estimate, matches
from rejoinder.suggest.responder import Responder
from rejoinder.suggest.types import Answer, texts_of

_SHARES = (0.75, 0.5, 0.25)  # of the familiar conversations


@dataclass(frozen=True)
class Coverage:
    least_confidence: float | None  # the setting that gives this row; None for answering always
    answered: float  # percent
    match: Estimate  # of those answered
    confidence: float  # the match that it expected for them


def quality_by_share(responder: Responder, cases: Sequence[Dialogue], answers: Sequence[Answer]) -> list[Coverage]:
    """From answers given however unsure. Empty for a model without calibration."""
    if all(answer.confidence is None for answer in answers):
        return []
    quality = matches(texts_of(answers), [case.references for case in cases])
    confidence = np.array([answer.confidence or 0.0 for answer in answers])
    speaks = np.array(
        [bool(a) and responder.is_familiar(responder.situation(c)) for c, a in zip(cases, answers, strict=True)]
    )
    further = np.quantile(confidence[speaks], 1 - np.array(_SHARES)).round(3).tolist() if speaks.any() else []
    rows = {None: np.ones_like(speaks)} | {
        least: speaks & (confidence >= least) for least in (responder.settings.least_confidence, *further)
    }
    return [
        Coverage(least, 100 * float(kept.mean()), Estimate.of_mean(quality[kept]), 100 * float(confidence[kept].mean()))
        for least, kept in rows.items()
        if kept.any()
    ]
