"""Rejoinder's own figures for a set of suggestions, in the form that comparisons take."""

from collections.abc import Sequence

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.evaluation.baselines import swapped
from rejoinder.evaluation.bootstrap import Measure
from rejoinder.evaluation.metrics import Answers, matches, nearest_likeness
from rejoinder.evaluation.protocols.common import Column
from rejoinder.text.words import ngrams, words

_SIGNATURE = "default|tok:words-lower"


def default_columns(answers: Answers, cases: Sequence[Dialogue]) -> dict[str, Column]:
    """`specific` is match less that of the same replies in other conversations: 0 for whatever ignores the context."""
    references, nearest = [case.references for case in cases], [nearest_likeness(replies) for replies in answers]
    own, runs = matches(answers, references), [[words(reply) for reply in replies] for replies in answers]
    pairs = Measure.distinct([[gram for run in answer for gram in ngrams(run, 2)] for answer in runs])
    measures = {
        "match": Measure.mean(own),
        "specific": Measure.mean(own - matches(swapped(answers), references)),
        "sameness": Measure.ratio([sum(values) for values in nearest], [len(values) for values in nearest]),
        "distinct_2": Measure.combined(lambda share: 100 * share, pairs),
        "words": Measure.ratio([sum(map(len, answer)) for answer in runs], [len(answer) for answer in runs]),
    }
    return {name: Column(measure, _SIGNATURE) for name, measure in measures.items()}
