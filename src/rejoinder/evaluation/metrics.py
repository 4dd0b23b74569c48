"""Match and sameness, the two figures for a set of replies, and means over cases."""

from collections.abc import Sequence

import numpy as np

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.evaluation.bootstrap import Estimate, Measure
from rejoinder.evaluation.cases import conversation_numbers
from rejoinder.text.words import likeness, overlap

Answers = Sequence[Sequence[str]]  # the replies given to each context

MIN_CONTEXTS = 30  # for a verdict


def matches(answers: Answers, references: Answers) -> np.ndarray:
    """For each context, the mean over its references of the best overlap with any reply, out of 100."""
    means = [
        np.mean([_best_overlap(replies, reference) for reference in right_replies])
        for replies, right_replies in zip(answers, references, strict=True)
    ]
    return 100 * np.array(means)


def _best_overlap(replies: Sequence[str], reference: str) -> float:
    return max((overlap(reply, reference) for reply in replies), default=0.0)


def sameness(replies: Sequence[str]) -> list[float]:
    """Each reply's likeness to the nearest other one, out of 100. A lone reply has none."""
    if len(replies) < 2:
        return []
    nearest = []
    for index, reply in enumerate(replies):
        others = [*replies[:index], *replies[index + 1 :]]
        nearest.append(100 * max(likeness(reply, other) for other in others))
    return nearest


def mean_over_cases(values: np.ndarray, cases: Sequence[Dialogue]) -> Estimate:
    """The mean of one value for each case. Its interval comes from resampling conversations."""
    return Measure.mean(values).clustered(conversation_numbers(cases)).estimate()
