"""The results as a page."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from rejoinder.evaluation.document import Section, Table, figure, with_margin
from rejoinder.evaluation.layout import label, signature_table
from rejoinder.evaluation.protocols.scorer import FIXED_REPLY, HEADLINES
from rejoinder.experiments import plots
from rejoinder.experiments.plan import Paper
from rejoinder.experiments.results import Results, RowResult

_READING = (
    "Each system has our figure under the paper's protocol, and beneath it the published one. After the bar come our "
    "own figures, for three suggestions on test dialogues that do not resemble training ones. `specific` is match less "
    "the match of the same replies in other conversations, so whatever ignores the context scores 0. Perplexities are "
    "per word, on those same dialogues. Rows with several seeds show their mean. Figures from word vectors or from our "
    f"own judge are on another scale than the published ones. The fixed reply is “{FIXED_REPLY}”"
)
_DECIDING = (
    "Each cell is the method's lead, with its 95% interval from a paired bootstrap over contexts. It is marked only if "
    "the interval excludes 0 and every pair of seeds agrees. With one seed that says nothing about another run, and "
    "nothing is corrected for the number of cells. Only `specific` and log-likelihood need a system to have learned "
    "something: see the chance rows below. Log-likelihood is in nats per reply, importance-weighted. It is left out "
    "between different tokenizers, and for iVAE, which has only a loose bound."
)
_OWN_COLUMNS = ("match", "specific", "sameness")
_SWEEP = {"cvae": 0.0, "cvae-cl-0.1": 0.1, "cvae-cl-0.2": 0.2, "cvae-cl": 0.5, "cvae-cl-1": 1.0, "cvae-cl-2": 2.0}
_LIKELIHOOD = ("reconstruction_ppl", "elbo_ppl", "true_ppl", "kl", "active_units", "reply_units", "effective_codes")


def sections(results: Results, paper: Paper) -> Iterator[Section]:
    missing = [f"Not run yet: {', '.join(results.missing)}."] * bool(results.missing)
    yield Section("What was run", [results.data, results.scale, *missing])
    if results.leads:
        yield Section("Does the method beat its baselines?", [_DECIDING, leads_table(results)])
    if results.rows:
        yield Section("Beside chance", [_READING, _chance_plot(results)])
        for title, names in paper.tables.items():
            if rows := {name: results.rows[name] for name in names if name in results.rows}:
                yield Section(title, [_table(rows, results, paper)])
        yield Section(
            "Three perplexities, and the use of the latents", [*_perplexity_lines(results), _latents(results)]
        )
    yield from _further_figures(results)
    if results.rows:
        yield Section("Suggestions for evenly spaced test contexts", [_examples(results)])
        yield Section("Budget", [_budget(results)])
        yield Section("Signatures", [signature_table(results.signatures)])


def leads_table(results: Results) -> Table:
    figures, marks = (
        list(dict.fromkeys(lead.figure for lead in results.leads)),
        {"better": " better", "worse": " worse"},
    )
    rows = []
    for (method, baseline), own in groupby(results.leads, key=lambda lead: (lead.method, lead.baseline)):
        leads = {lead.figure: lead for lead in own}
        cells = {
            name: with_margin(lead.estimate, signed=True) + marks.get(lead.verdict, "") for name, lead in leads.items()
        }
        rows.append([f"{method} over {baseline}", str(len(leads["match"].seeds)), *(cells.get(f, "") for f in figures)])
    return Table(["", "seeds", *map(label, figures)], rows)


def _table(rows: Mapping[str, RowResult], results: Results, paper: Paper) -> Table:
    contexts = next(iter(rows.values())).contexts
    chance = {name.partition("@")[0]: row for name, row in results.chance.items() if row.contexts == contexts}
    extra = [name for name in ("bleu_f1@3.5", "rating", "dialogrpt") if name in chance["random"].paper]
    columns = list(dict.fromkeys([*paper.columns, *extra]))
    lines, muted = list[list[str]](), set[int]()
    for name, row in (*rows.items(), *chance.items()):
        ours = {column: found.estimate.value for column, found in row.paper.items()} | row.likelihood
        own = [with_margin(row.default[column].estimate) for column in _OWN_COLUMNS]
        muted |= {len(lines)} if name in chance else set()
        lines.append([name, *_cells(ours, columns), "|", *own, *_cells(row.likelihood, ["true_ppl"])])
        if row.published:
            muted.add(len(lines))
            lines.append(["  published", *_cells(row.published, columns), "|", *[""] * (len(own) + 1)])
    return Table(
        [f"{contexts:,} contexts", *map(label, [*columns, "|", *_OWN_COLUMNS, "true_ppl"])], lines, frozenset(muted)
    )


def _cells(values: Mapping[str, float], columns: Sequence[str]) -> list[str]:
    written = {
        column: f"{value:.0f}" if column.endswith("_units") else figure(value) for column, value in values.items()
    }
    return [written.get(column, "") for column in columns]


def _chance_plot(results: Results) -> plots.Picture:
    headline, random = HEADLINES[results.paper], next(iter(results.chance.values()))
    theirs = {name: row.paper[headline].estimate for name, row in results.rows.items()}
    ours = {name: row.default["specific"].estimate for name, row in results.rows.items()}
    return plots.against_chance(
        {
            f"{label(headline)}, as in the paper": (theirs, random.paper[headline].estimate.value),
            "specific match": (ours, random.default["specific"].estimate.value),
        }
    )


def _perplexity_lines(results: Results) -> Iterator[str]:
    yield (
        "Reconstruction is measured with z and the code chosen from the reply itself. The ELBO charges for that. The "
        "true figure is importance-weighted, which still errs high. Reply units are the active units that vary apart "
        "from the prior."
    )
    if {"chvt", "transformer"} <= results.rows.keys():
        ours, plain = (results.rows[name].likelihood for name in ("chvt", "transformer"))
        yield (
            "The paper gives CHVT 21.4 on DailyDialog against the Transformer's 37.2, or 0.57 of it. Here CHVT has "
            f"{ours['reconstruction_ppl'] / plain['true_ppl']:.2f} of the Transformer's perplexity by reconstruction, "
            f"and {ours['true_ppl'] / plain['true_ppl']:.2f} of it when measured truly."
        )


def _latents(results: Results) -> Table:
    rows = [[name, *_cells(row.likelihood, _LIKELIHOOD)] for name, row in results.rows.items()]
    return Table(["", *map(label, _LIKELIHOOD)], rows)


def _further_figures(results: Results) -> Iterator[Section]:
    swept = {weight: results.rows[name] for name, weight in _SWEEP.items() if name in results.rows}
    if len(swept) > 1:
        rows = swept.values()
        f1 = (
            [r.paper["bleu_f1"].estimate for r in rows],
            [r.published["bleu_f1"] for r in rows if "bleu_f1" in r.published],
        )
        specific = [row.default["specific"].estimate for row in rows], list[float]()
        yield Section("The weight sweep", [plots.sweep(list(swept), {"bleu-f1": f1, "specific match": specific})])
    if mined := results.negatives:
        means = ", ".join(f"{score:.2f} for {name}" for name, score in mined.scores.items())
        text = (
            f"The matcher puts the true reply first among ten for {mined.recall:.0%} of held-out contexts. Its mean "
            f"score on training contexts is {means} replies. These examples are a random draw."
        )
        lines = [["\n".join(each.context), each.reference, "\n".join(each.negatives)] for each in mined.examples]
        yield Section(
            "Mined negatives (figure 4)", [text, Table(["context", "true reply", "negatives"], lines, numeric=False)]
        )
    if results.distances:
        negative = results.distances["per token"]["negative_means"][-1]
        text = (
            "A CVAE that only reconstructs. Theorem 1 assumes that the variances become equal, and Proposition 1 that "
            f"no mean is negative. With per-token Gaussians, {negative:.0%} of the means are at the end."
        )
        yield Section("Distances between posteriors (figure 3)", [text, plots.distances(results.distances)])
    if results.theory:
        lines = [[c.claim, c.case, f"{c.holds:.1%}", f"{c.largest_error:.2g}"] for c in results.theory]
        text = "Random sets of 8 posteriors in one dimension, with the best prior found by descent."
        table = Table(["claim", "case", "holds in", "largest error, nats"], lines, numeric=False)
        yield Section("Theorem 1 and Proposition 1", [text, table])
    if judge := results.judge:
        lines = [
            [name, str(a.replies), with_margin(a.spearman), figure(a.pearson)] for name, a in judge.agreement.items()
        ]
        text = (
            f"`rating` is from our own judge, trained from {judge.base}. Its agreement with held-out ratings by people:"
        )
        yield Section("The judge", [text, Table(["", "replies", "Spearman", "Pearson"], lines)])


def _examples(results: Results) -> Table:
    contexts = max(row.contexts for row in results.rows.values())
    rows = [[name, *map("\n".join, row.examples)] for name, row in results.rows.items() if row.contexts == contexts]
    return Table(["", *(turns[-1] for turns in results.example_contexts)], rows, numeric=False)


def _budget(results: Results) -> Table:
    rows = []
    for name, row in results.rows.items():
        if budget := row.budget:
            counts = len(row.default["match"].seeds), budget.parameters, budget.steps
            amounts = budget.epochs, budget.training_minutes, budget.answering_minutes
            rows.append([name, *(f"{count:,}" for count in counts), *(f"{amount:.2f}" for amount in amounts)])
    return Table(["", "seeds", "parameters", "steps", "epochs", "minutes training", "minutes answering"], rows)
