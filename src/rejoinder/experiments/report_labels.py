"""The report's sections on a corpus with labelled answers."""

from collections.abc import Iterator

from rejoinder.evaluation.document import Section, Table, figure
from rejoinder.evaluation.metrics import Estimate
from rejoinder.experiments import plots
from rejoinder.experiments.labels import PRECISION, BothSides, LabelResults

_ALIGNMENT = (
    "No system saw a label. This is the mutual information, in nats, between the label of a human answer to a test "
    "question and the code that explains that answer best. It can be at most the label's entropy. Shuffling the codes "
    "shows what chance gives, and shuffling them within each question what a code gives that knows only the question."
)
_CONTROLS = (
    "`codes` is one greedy reply for each code, under one z from the prior. `z` is one for each of several draws, and "
    "`suggestions` are those that a user would see. Answers that people put on one side show what the labeller's "
    "errors alone achieve. Random answers show that both sides are easy to hold for whatever ignores the question, so "
    "read this beside `specific`."
)
_CHANGES = (
    "Two greedy replies to one question differ in one latent only. If the code says what a reply means and z how it is "
    "worded, both reword the reply, and only the code changes its label. The last column is among reworded pairs with "
    "two confident labels."
)
_THRESHOLDS = (
    "In nats per reply, summed over z's dimensions. ξ (equation 11) is the KL that no prior can avoid, and η "
    "(equation 12) the paper's bound on it. With each test question's own answers both are exact. The relaxed KL has "
    "no such groups: it estimates η from a batch of unrelated pairs, here drawn from the same answers at the training "
    "batches' mean size. Only a system trained with the relaxed KL was allowed that much for free. Proposition 1 "
    "assumes that no mean is negative."
)


def sections(labels: LabelResults) -> Iterator[Section]:
    if labels.alignment:
        rows = [
            [name, *map(figure, (own.information, own.shuffled, own.shuffled_within_question, own.label_entropy))]
            for name, own in labels.alignment.items()
        ]
        table = Table(["", "mutual information", "shuffled", "shuffled within questions", "label's entropy"], rows)
        picture = plots.labels_by_code({name: own.counts for name, own in labels.alignment.items()})
        yield Section("Do the codes line up with the labels?", [_ALIGNMENT, table, picture])
    yield Section("Both a yes and a no", [_labeller_line(labels), _CONTROLS, _both_sides(labels)])
    if labels.changes:
        rows = [
            [f"{name}: another {latent}", _percent(own.reworded), _percent(own.likeness), _percent(own.relabelled)]
            for name, latents in labels.changes.items()
            for latent, own in latents.items()
        ]
        table = Table(["", "reworded", "likeness of the texts", "label changes"], rows)
        yield Section("What the code changes, and what z changes", [_CHANGES, table])
    if labels.thresholds:
        rows = [
            [
                name,
                *map(figure, (own.kl, own.xi, own.eta, own.batch_eta)),
                *(f"{share:.0%}" for share in (own.xi_within_eta, own.xi_within_batch_eta, own.negative_means)),
            ]
            for name, own in labels.thresholds.items()
        ]
        header = ["", "KL", "ξ/n", "η/n", "η/n by batch", "questions with ξ ≤ η", "ξ ≤ η by batch", "negative means"]
        yield Section("The exact threshold, and the relaxed KL's estimate", [_THRESHOLDS, Table(header, rows)])


def _labeller_line(labels: LabelResults) -> str:
    card = labels.labeller
    return (
        f"The share of {labels.questions:,} test questions whose replies hold both. Replies are labelled by a logistic "
        "regression, which learned from the training split and is used only here. On the test answers it is right for "
        f"{card.accuracy:.0f}%, where the commonest label gives {card.commonest_label:.0f}%. A label is confident from "
        f"a probability of {card.least_probability:.2f}, at which {PRECISION:.0%} are right on the validation split. "
        f"Of the test answers {card.confident:.0f}% get one, and {card.confident_accuracy:.0f}% of those are right. "
        "Quote the confident figure."
    )


def _both_sides(labels: LabelResults) -> Table:
    def cells(own: BothSides) -> list[str]:
        return [f"{own.replies:.1f}", *map(_percent, (own.confident, own.any_label, own.by_people))]

    rows = [[name, *cells(own)] for name, own in (labels.both_sides | labels.controls).items()]
    header = ["", "replies", "confident labels", "any label", "people's labels"]
    return Table(header, rows, frozenset(range(len(labels.both_sides), len(rows))))


def _percent(estimate: Estimate | None) -> str:
    return f"{estimate.value:.0f}% ± {(estimate.high - estimate.low) / 2:.0f}" if estimate else ""
