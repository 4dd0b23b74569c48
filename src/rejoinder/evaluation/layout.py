"""The results of `evaluate` and `compare`, laid out as sections and tables."""

from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING

from rejoinder.evaluation.comparison import SystemComparison
from rejoinder.evaluation.coverage import Coverage
from rejoinder.evaluation.document import Section, Table, column_label, format_number, with_margin
from rejoinder.evaluation.keystrokes import Keystrokes
from rejoinder.evaluation.protocols.scorer import protocol_named
from rejoinder.evaluation.report import Report, Scores

if TYPE_CHECKING:
    from rejoinder.evaluation.likelihood import Likelihood

# `specific` is not shown, since the verdict gives it as the lead over the swapped replies.
_DEFAULT_COLUMNS = ("match", "sameness", "distinct_1", "distinct_2", "words")


def report_sections(report: Report) -> list[Section]:
    """Everything in a report but its samples."""
    intro = f"{report.contexts:,} contexts, with 95% intervals."
    if protocol_named(report.protocol).is_from_paper:
        sections = [
            Section("Scores", [f"{intro} Only `system` is the system.", _paper_table(report)]),
            Section("Signatures", [signature_table(report.signatures)]),
        ]
    else:
        sections = [Section("Scores", [f"{intro} Higher match and lower sameness are better.", _default_table(report)])]
    if report.coverage:
        sections.append(_coverage_section(report.coverage))
    if report.keystrokes:
        sections.append(_typing_section(report.keystrokes))
    if report.likelihood:
        sections.append(_likelihood_section(report.likelihood))
    return [*sections, Section("Verdict", [*report.verdicts])]


def samples_section(report: Report) -> Section:
    rows = [["\n".join(sample.context[-2:]), "\n".join(sample.replies), sample.reference] for sample in report.samples]
    return Section("Examples", [Table(["conversation", "replies", "really said"], rows, numeric=False)])


def comparison_text(comparison: SystemComparison) -> str:
    rows = [
        [
            column_label(name),
            format_number(figure.first),
            format_number(figure.second),
            with_margin(figure.lead, signed=True),
            f"{figure.p:.3f}",
        ]
        for name, figure in comparison.figures.items()
    ]
    blocks = [
        f"{comparison.contexts:,} contexts. Leads have 95% intervals; p is not corrected for the number of figures.",
        Table(["", "first", "second", "lead", "p"], rows).as_text(),
        signature_table({name: figure.signature for name, figure in comparison.figures.items()}).as_text(),
        *comparison.notes,
    ]
    return "\n\n".join(blocks)


def signature_table(signatures: Mapping[str, str]) -> Table:
    """A row for each signature, with the columns that have it."""
    columns_of = defaultdict(list)
    for column, signature in signatures.items():
        columns_of[signature].append(column_label(column))
    rows = [[", ".join(columns), signature] for signature, columns in columns_of.items()]
    return Table(["figures", "signature"], rows, numeric=False)


def _default_table(report: Report) -> Table:
    """A row for each system."""
    rows = []
    for name, scores in report.scores.items():
        assert isinstance(scores, Scores)
        cells = [with_margin(scores[column], decimals=1) for column in _DEFAULT_COLUMNS]
        rows.append([name, *cells, f"{scores.replies:.1f}"])
    return Table(["", *map(column_label, _DEFAULT_COLUMNS), "replies"], rows)


def _paper_table(report: Report) -> Table:
    """A row for each figure, since a paper has too many to stand side by side."""
    rows = [
        [column_label(column), *(with_margin(scores[column]) for scores in report.scores.values())]
        for column in report.signatures
    ]
    return Table(["", *report.scores], rows)


def _coverage_section(coverage: list[Coverage]) -> Section:
    rows = [
        [
            "--always" if row.least_confidence is None else f"reply.least_confidence={row.least_confidence:g}",
            f"{row.answered:.0f}%",
            with_margin(row.match),
            f"{row.confidence:.1f}",
        ]
        for row in coverage
    ]
    intro = "The figures above are with --always. Each row below keeps quiet more often, and the second is the default:"
    return Section("Keeping quiet", [intro, Table(["", "answered", "match", "expected"], rows)])


def _typing_section(keystrokes: Keystrokes) -> Section:
    intro = (
        f"A simulated agent typed {keystrokes.replies:,} of the true replies, and took the completions that were right:"
    )
    rows = [[name, with_margin(saved, decimals=1, unit="%")] for name, saved in keystrokes.saved.items()]
    waits = (
        f"The median wait for completions was {keystrokes.median_wait_ms:,.0f} ms, "
        f"and the 90th percentile {keystrokes.p90_wait_ms:,.0f} ms."
    )
    return Section("Typing", [intro, Table(["", "keystrokes saved"], rows), waits])


def _likelihood_section(likelihood: "Likelihood") -> Section:
    true = likelihood.perplexity
    lines = [f"Perplexity {true.value:.1f} ({true.low:.1f} to {true.high:.1f}) on {likelihood.replies} replies."]
    reconstruction = likelihood.reconstruction_perplexity
    if reconstruction != true:
        line = f"Reconstruction perplexity {reconstruction.value:.1f}, for which the latents were told the reply."
        if likelihood.elbo_perplexity:
            line = f"ELBO perplexity {likelihood.elbo_perplexity.value:.1f}. {line}"
        lines.append(line)
    if likelihood.active_units is not None:
        lines.append(
            f"{likelihood.active_units} active units, of which {likelihood.reply_units} vary apart from the prior."
        )
    return Section("Likelihood", [*lines])
