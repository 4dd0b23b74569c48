"""Figures for sets of replies. All but length are out of 100."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.text.words import likeness, ngrams, overlap, words

Answers = Sequence[Sequence[str]]  # the replies given to each context
MIN_CONTEXTS = 30  # for a verdict
_Z_95 = 1.96
_HALVINGS = 100


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of_mean(cls, values: Sequence[float] | np.ndarray) -> "Estimate":
        mean = float(np.mean(values)) if len(values) else 0.0
        margin = _Z_95 * float(np.std(values, ddof=1)) / len(values) ** 0.5 if len(values) > 1 else 0.0
        return cls(mean, mean - margin, mean + margin)


@dataclass(frozen=True)
class Scores:
    match: Estimate
    sameness: Estimate
    distinct_1: Estimate
    distinct_2: Estimate
    words: Estimate  # per reply
    replies: float  # per context


def matches(answers: Answers, references: Answers) -> np.ndarray:
    """For each context, the mean over its references of the best overlap with any reply."""
    return 100 * np.array(
        [
            np.mean([max((overlap(reply, reference) for reply in replies), default=0.0) for reference in right])
            for replies, right in zip(answers, references, strict=True)
        ]
    )


def sameness(answers: Answers) -> Estimate:
    """The mean over replies of the likeness to the nearest other reply in the same answer."""
    return mean_over_replies([nearest_likeness(replies) for replies in answers if len(replies) > 1])


def nearest_likeness(replies: Sequence[str]) -> list[float]:
    """Nothing for a lone reply."""
    others = ([*replies[:index], *replies[index + 1 :]] for index in range(len(replies)))
    return [100 * max(likeness(text, o) for o in rest) for text, rest in zip(replies, others, strict=True) if rest]


def mean_over_replies(groups: Sequence[Sequence[float]]) -> Estimate:
    return ratio([sum(group) for group in groups], [len(group) for group in groups])


def mean_over_cases(values: np.ndarray, cases: Sequence[Dialogue]) -> Estimate:
    return ratio_over_cases(values.tolist(), [1] * len(values), cases)


def ratio_over_cases(totals: Sequence[float], counts: Sequence[int], cases: Sequence[Dialogue]) -> Estimate:
    """The unit of sampling is the conversation, since its turns are easy or hard together."""
    if len(starts := conversation_starts(cases)) < 2:
        return ratio(totals, counts)
    return ratio(np.add.reduceat(totals, starts).tolist(), np.add.reduceat(counts, starts).tolist())


def conversation_starts(cases: Sequence[Dialogue]) -> list[int]:
    """Cases are of one conversation while each carries on the one before, which also holds in a file of contexts."""
    starts, before = list[int](), list[str]()
    for index, case in enumerate(cases):
        texts = [turn.text for turn in case.turns]
        if not (0 < len(before) < len(texts) and texts[: len(before)] == before):
            starts.append(index)
        before = texts
    return starts


def ratio(totals: Sequence[float], counts: Sequence[int]) -> Estimate:
    """sum(totals) / sum(counts), with the context as the unit of sampling (the delta method)."""
    if not sum(counts):
        return Estimate(0.0, 0.0, 0.0)
    value = sum(totals) / sum(counts)
    return Estimate.of_mean(value + (np.array(totals) - value * np.array(counts)) / np.mean(counts))


def distinct(answers: Answers, size: int) -> Estimate:
    """Different n-grams among all the replies' n-grams.

    The figure falls as text is added, so resampling with replacement would bias it. Its margin is instead the spread
    over random halves of the contexts, which for a mean equals the standard error of the whole.
    """
    grams = [[gram for reply in replies for gram in ngrams(words(reply), size)] for replies in answers]

    def share(contexts: Sequence[int] | np.ndarray) -> float:
        chosen = [gram for index in contexts for gram in grams[index]]
        return 100 * len(set(chosen)) / max(len(chosen), 1)

    rng, value = np.random.default_rng(0), share(range(len(grams)))
    margin = _Z_95 * float(np.std([share(rng.permutation(len(grams))[::2]) for _ in range(_HALVINGS)]))
    return Estimate(value, value - margin, value + margin)


def score(answers: Answers, references: Answers) -> Scores:
    return Scores(
        match=Estimate.of_mean(matches(answers, references)),
        sameness=sameness(answers),
        distinct_1=distinct(answers, 1),
        distinct_2=distinct(answers, 2),
        words=mean_over_replies([[len(words(reply)) for reply in replies] for replies in answers]),
        replies=float(np.mean([len(replies) for replies in answers])),
    )
