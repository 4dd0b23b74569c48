"""Quality against the share of conversations that get an answer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.evaluation.bootstrap import Estimate, Measure
from rejoinder.evaluation.cases import conversation_numbers
from rejoinder.evaluation.metrics import matches
from rejoinder.suggest.responder import Responder
from rejoinder.suggest.types import Answer, texts_of

_QUANTILES = (0.25, 0.5, 0.75)  # of the confidence on familiar conversations. Each is tried as a threshold


@dataclass(frozen=True)
class Coverage:
    least_confidence: float | None  # the setting that gives this row, or None for answering always
    answered: float  # percent
    match: Estimate  # on the contexts that are answered
    confidence: float  # the match that the model expected on them


def measure_coverage(responder: Responder, cases: Sequence[Dialogue], answers: Sequence[Answer]) -> list[Coverage]:
    """A row for answering always, one for the model's own threshold, and rows for other thresholds.

    The answers must have been given however unsure. A model without calibration has no rows.
    """
    if all(answer.confidence is None for answer in answers):
        return []
    quality = matches(texts_of(answers), [case.references for case in cases])
    conversations = conversation_numbers(cases)
    confidence = np.array([answer.confidence or 0.0 for answer in answers])
    is_answerable = np.array(
        [
            bool(answer) and responder.is_familiar(responder.situation(case))
            for case, answer in zip(cases, answers, strict=True)
        ]
    )
    thresholds = [responder.settings.least_confidence]
    if is_answerable.any():
        thresholds += np.quantile(confidence[is_answerable], _QUANTILES).round(3).tolist()
    answered_at: dict[float | None, np.ndarray] = {None: np.ones_like(is_answerable)}
    for threshold in thresholds:
        answered_at[threshold] = is_answerable & (confidence >= threshold)
    return [
        Coverage(
            least_confidence=threshold,
            answered=100 * float(answered.mean()),
            match=Measure.mean(quality[answered]).clustered(conversations[answered]).estimate(),
            confidence=100 * float(confidence[answered].mean()),
        )
        for threshold, answered in answered_at.items()
        if answered.any()
    ]
