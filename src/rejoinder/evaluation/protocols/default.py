"""Rejoinder's own protocol, which scores the set of suggestions that a user would see."""

from collections.abc import Mapping, Sequence

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.evaluation.baselines import swapped
from rejoinder.evaluation.bootstrap import Measure
from rejoinder.evaluation.metrics import Answers, matches, sameness
from rejoinder.evaluation.protocols.common import Columns, MetricOptions, with_signature
from rejoinder.text.words import ngrams, words

_SIGNATURE = "default|tok:words-lower"


def score_default(
    systems: Mapping[str, Answers], cases: Sequence[Dialogue], known: Sequence[Dialogue], options: MetricOptions
) -> dict[str, Columns]:
    """This protocol needs neither the training data nor any option."""
    references = [case.references for case in cases]
    return {name: default_columns(answers, references) for name, answers in systems.items()}


def default_columns(answers: Answers, references: Answers) -> Columns:
    """`specific` is match less that of the same replies in other conversations: 0 for whatever ignores the context."""
    match = Measure.mean(matches(answers, references))
    swapped_match = Measure.mean(matches(swapped(answers), references))
    tokenised = [[words(reply) for reply in replies] for replies in answers]

    def percent_distinct(size: int) -> Measure:
        grams = [[gram for reply in replies for gram in ngrams(reply, size)] for replies in tokenised]
        return Measure.combined(lambda fraction: 100 * fraction, Measure.distinct(grams))

    measures = {
        "match": match,
        "specific": Measure.combined(lambda own, other: own - other, match, swapped_match),
        "sameness": Measure.pooled_mean([sameness(replies) for replies in answers]),
        "distinct_1": percent_distinct(1),
        "distinct_2": percent_distinct(2),
        "words": Measure.pooled_mean([[len(reply) for reply in replies] for replies in tokenised]),
    }
    return with_signature(measures, _SIGNATURE)
