"""A report of `evaluate` as sections."""

from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING

from rejoinder.evaluation.coverage import Coverage
from rejoinder.evaluation.document import Section, Table, with_margin
from rejoinder.evaluation.keystrokes import Keystrokes
from rejoinder.evaluation.metrics import Scores
from rejoinder.evaluation.report import PaperReport, Report

if TYPE_CHECKING:
    from rejoinder.evaluation.likelihood import Likelihood

_DEFAULT_COLUMNS = ("match", "sameness", "distinct_1", "distinct_2", "words")


def examples(report: Report | PaperReport) -> Section:
    rows = [["\n".join(s.context[-2:]), "\n".join(s.replies), s.reference] for s in report.samples]
    return Section("Examples", [Table(["conversation", "replies", "really said"], rows, numeric=False)])


def findings(report: Report | PaperReport) -> list[Section]:
    intro = f"{report.contexts:,} contexts, with 95% intervals."
    if isinstance(report, Report):
        rows = [[name, *_cells(scores)] for name, scores in report.scores.items()]
        table = Table(["", *map(label, _DEFAULT_COLUMNS), "replies"], rows)
        sections = [Section("Scores", [f"{intro} Higher match and lower sameness are better.", table])]
        sections += [_coverage(report.coverage)] if report.coverage else []
        sections += [_typing(report.keystrokes)] if report.keystrokes else []
    else:
        rows = [[label(c), *(with_margin(own[c]) for own in report.scores.values())] for c in report.signatures]
        sections = [
            Section("Scores", [f"{intro} Only `system` is the system.", Table(["", *report.scores], rows)]),
            Section("Signatures", [signature_table(report.signatures)]),
        ]
    if report.likelihood:
        sections.append(Section("Likelihood", [*_likelihood_lines(report.likelihood)]))
    return [*sections, Section("Verdict", [*report.verdicts])]


def _coverage(coverage: list[Coverage]) -> Section:
    rows = [
        [
            "--always" if row.least_confidence is None else f"reply.least_confidence={row.least_confidence:g}",
            f"{row.answered:.0f}%",
            with_margin(row.match),
            f"{row.confidence:.1f}",
        ]
        for row in coverage
    ]
    intro = "The figures above are with --always. Keeping quiet, the second row being how it is set now:"
    return Section("Keeping quiet", [intro, Table(["", "answered", "match", "expected"], rows)])


def _typing(found: Keystrokes) -> Section:
    rows = [[name, f"{e.value:.1f}% ± {e.high - e.value:.1f}"] for name, e in found.saved.items()]
    intro = f"A simulated agent typed {found.replies:,} of the true replies, and took the completions that were right:"
    waits = f"The median wait for completions was {found.median_wait_ms:,.0f} ms"
    slow = f"the 90th percentile {found.p90_wait_ms:,.0f} ms"
    return Section("Typing", [intro, Table(["", "keystrokes saved"], rows), f"{waits}, and {slow}."])


def _cells(scores: Scores) -> list[str]:
    estimates = (getattr(scores, column) for column in _DEFAULT_COLUMNS)
    return [*(f"{e.value:.1f} ± {e.high - e.value:.1f}" for e in estimates), f"{scores.replies:.1f}"]


def label(column: str) -> str:
    return column.replace("_", "-")


def signature_table(signatures: Mapping[str, str]) -> Table:
    columns = defaultdict(list)
    for column, signature in signatures.items():
        columns[signature].append(label(column))
    return Table(["figures", "signature"], [[", ".join(own), s] for s, own in columns.items()], numeric=False)


def _likelihood_lines(found: "Likelihood") -> list[str]:
    true, told = found.perplexity, found.reconstruction_perplexity
    lines = [f"Perplexity {true.value:.1f} ({true.low:.1f} to {true.high:.1f}) on {found.replies} replies."]
    if told != true:
        bound = f"ELBO perplexity {found.elbo_perplexity.value:.1f}. " if found.elbo_perplexity else ""
        lines.append(f"{bound}Reconstruction perplexity {told.value:.1f}, for which the latents were told the reply.")
    if found.active_units is not None:
        lines.append(f"{found.active_units} active units, of which {found.reply_units} vary apart from the prior.")
    return lines
