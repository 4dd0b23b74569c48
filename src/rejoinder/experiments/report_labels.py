"""The report's sections on a corpus with labelled answers."""

from collections.abc import Iterator, Mapping

from rejoinder.evaluation.bootstrap import Estimate
from rejoinder.evaluation.document import Section, Table, format_number, with_margin
from rejoinder.experiments import plots
from rejoinder.experiments.labeller import PRECISION
from rejoinder.experiments.labels import Alignment, LabelResults, LatentEffect
from rejoinder.experiments.theory import Thresholds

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


def label_sections(labels: LabelResults) -> Iterator[Section]:
    if labels.alignment:
        yield _alignment_section(labels.alignment)
    yield Section("Both a yes and a no", [_labeller_line(labels), _CONTROLS, _both_sides_table(labels)])
    if labels.changes:
        yield _effects_section(labels.changes)
    if labels.thresholds:
        yield _thresholds_section(labels.thresholds)


def _alignment_section(systems: Mapping[str, Alignment]) -> Section:
    rows = []
    for name, alignment in systems.items():
        nats = (alignment.information, alignment.shuffled, alignment.shuffled_within_question, alignment.label_entropy)
        rows.append([name, *map(format_number, nats)])
    table = Table(["", "mutual information", "shuffled", "shuffled within questions", "label's entropy"], rows)
    picture = plots.labels_by_code({name: alignment.counts for name, alignment in systems.items()})
    return Section("Do the codes line up with the labels?", [_ALIGNMENT, table, picture])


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


def _both_sides_table(labels: LabelResults) -> Table:
    rows = [
        [name, f"{sides.replies:.1f}", *map(_percent, (sides.confident, sides.any_label, sides.by_people))]
        for name, sides in (labels.both_sides | labels.controls).items()
    ]
    header = ["", "replies", "confident labels", "any label", "people's labels"]
    return Table(header, rows, muted=frozenset(range(len(labels.both_sides), len(rows))))


def _effects_section(systems: Mapping[str, Mapping[str, LatentEffect]]) -> Section:
    rows = [
        [f"{name}: another {latent}", *map(_percent, (effect.reworded, effect.likeness, effect.relabelled))]
        for name, effects in systems.items()
        for latent, effect in effects.items()
    ]
    table = Table(["", "reworded", "likeness of the texts", "label changes"], rows)
    return Section("What the code changes, and what z changes", [_CHANGES, table])


def _thresholds_section(systems: Mapping[str, Thresholds]) -> Section:
    rows = []
    for name, thresholds in systems.items():
        nats = (thresholds.kl, thresholds.xi, thresholds.eta, thresholds.batch_eta)
        fractions = (thresholds.xi_within_eta, thresholds.xi_within_batch_eta, thresholds.negative_means)
        rows.append([name, *map(format_number, nats), *(f"{fraction:.0%}" for fraction in fractions)])
    header = ["", "KL", "ξ/n", "η/n", "η/n by batch", "questions with ξ ≤ η", "ξ ≤ η by batch", "negative means"]
    return Section("The exact threshold, and the relaxed KL's estimate", [_THRESHOLDS, Table(header, rows)])


def _percent(estimate: Estimate | None) -> str:
    return with_margin(estimate, decimals=0, unit="%") if estimate else ""
