"""The results as the sections of a page."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from rejoinder.evaluation.document import Section, Table, figure, with_margin
from rejoinder.evaluation.layout import label, signature_table
from rejoinder.evaluation.protocols.scorer import FIXED_REPLY, HEADLINES
from rejoinder.experiments import plots, report_labels
from rejoinder.experiments.labels import coarse
from rejoinder.experiments.plan import Paper
from rejoinder.experiments.results import Results, RowResult

_OVERVIEW = (
    "`match` is how well the best of three suggestions overlaps the true reply, and `sameness` how alike the three "
    "are, both out of 100. `specific` is match less the match of the same replies in other conversations, so whatever "
    "ignores the context scores 0. These, the perplexities per word and the KL in nats are measured on test dialogues "
    "that do not resemble training ones. The first columns follow the paper's protocol, with any published figure in "
    "brackets. Rows with several seeds show their mean, and intervals are 95%, over contexts."
)
_READING = (
    "Each system has our figure under the paper's protocol, and beneath it any published one. Figures from word "
    f"vectors or from our own judge are on another scale than the published ones. The fixed reply is “{FIXED_REPLY}”"
)
_NO_VECTORS = "No word vectors were given, so the columns that need them are left out. `--vectors` adds them."
_CURVES = (
    "From each run's log, with a line for each seed. Reconstruction is the loss of a reply under its own latents, so a "
    "system with latents has an advantage. Chance is the contrastive loss of guessing among a batch's replies, which "
    "in training include the mined negatives. Each panel has its own scale."
)
_MAP = (
    "Each point is a test reply, placed by the first two principal components of z's posterior mean, for the first "
    "seed. The mean also holds what the context says. Less the prior's mean, it is what the reply itself adds. Mind "
    "the axes: an unused z draws a cloud too, only a tiny one."
)
_TERMS = {
    "reply": ("Reconstruction", "nats per token"),
    "kl": ("KL", "nats per reply"),
    "contrastive": ("Contrastive loss", "nats per reply"),
}
_CHANCE_NAMES = {
    "random": "random replies",
    "fixed": "one fixed sentence",
    "echo": "the last turn echoed",
    "truth": "the true replies",
}
_OVERVIEW_COLUMNS = {"sun": ("bleu_1", "distinct_2"), "dai": ("bleu_f1", "inter_2")}
_DECIDING = (
    "Each cell is the method's lead, with its 95% interval from a paired bootstrap over contexts. It is marked only if "
    "the interval excludes 0 and every pair of seeds agrees. With one seed that says nothing about another run, and "
    "nothing is corrected for the number of cells. Less sameness is better. Only `specific` and log-likelihood need a "
    "system to have learned something. Log-likelihood is in nats per reply, importance-weighted. It is left out "
    "between different tokenizers, and for iVAE, which has only a loose bound."
)
_OWN_COLUMNS = ("match", "specific", "sameness")
_DECIMALS = {"match": 2, "specific": 2, "sameness": 1, "log_likelihood": 2}  # of a lead
_SWEEP = {"cvae": 0.0, "cvae-cl-0.1": 0.1, "cvae-cl-0.2": 0.2, "cvae-cl": 0.5, "cvae-cl-1": 1.0, "cvae-cl-2": 2.0}
_LIKELIHOOD = ("reconstruction_ppl", "elbo_ppl", "true_ppl", "kl", "active_units", "reply_units", "effective_codes")


def sections(results: Results, paper: Paper) -> Iterator[Section]:
    missing = [f"Not run yet: {', '.join(results.missing)}."] if results.missing else []
    yield Section("What was run", [results.data, results.scale, *missing])
    if not results.rows:
        yield from _further_figures(results)
        return
    groups = [dict(own) for _, own in groupby(results.rows.items(), key=lambda entry: entry[1].contexts)]
    overviews = [_overview(rows, results) for rows in groups]
    yield Section("Overview", [_OVERVIEW, *overviews, *_against_beams(results), _chance_plot(results)])
    if results.leads:
        yield Section("Does the method beat its baselines?", [_DECIDING, leads_table(results)])
    if results.labels:
        yield from report_labels.sections(results.labels)
    yield Section("Warnings", list(_warnings(results)))
    if pictures := list(_curves(results)):
        yield Section("Training curves", [_CURVES, *pictures])
    if pictures := list(_latent_maps(results)):
        yield Section("The latent space", [_MAP, *pictures])
    yield Section("Three perplexities, and the use of the latents", [*_perplexity_lines(results), _latents(results)])
    yield Section("Typical replies", list(_typical_replies(results, groups)))
    notes = [_READING] if results.vectors else [_READING, _NO_VECTORS]
    for title, names in paper.tables.items():
        if rows := {name: results.rows[name] for name in names if name in results.rows}:
            yield Section(title, [*notes, _table(rows, results, paper)])
            notes = []
    yield from _further_figures(results)
    yield Section("Budget", [_budget(results)])
    yield Section("Signatures", [signature_table(results.signatures)])


def leads_table(results: Results) -> Table:
    measured = dict.fromkeys(lead.figure for lead in results.leads)
    figures = [name for name in measured if name not in _DECIMALS] + [name for name in _DECIMALS if name in measured]
    marks = {"better": " better", "worse": " worse"}
    rows = []
    for (method, baseline), own in groupby(results.leads, key=lambda lead: (lead.method, lead.baseline)):
        leads = {lead.figure: lead for lead in own}
        cells = {
            name: with_margin(lead.estimate, signed=True, decimals=_DECIMALS.get(name)) + marks.get(lead.verdict, "")
            for name, lead in leads.items()
        }
        rows.append([f"{method} over {baseline}", str(len(leads["match"].seeds)), *(cells.get(f, "") for f in figures)])
    return Table(["", "seeds", *map(label, figures)], rows)


def _chance_rows(rows: Mapping[str, RowResult], results: Results) -> dict[str, RowResult]:
    """Those that were scored on the same contexts as these rows."""
    contexts = next(iter(rows.values())).contexts
    same = ((name.partition("@")[0], row) for name, row in results.chance.items() if row.contexts == contexts)
    return {_CHANCE_NAMES[name]: row for name, row in same}


def _overview(rows: Mapping[str, RowResult], results: Results) -> Table:
    columns, likelihood = _OVERVIEW_COLUMNS[results.paper], ["reconstruction_ppl", "true_ppl", "kl"]
    lines = []
    for name, row in (*rows.items(), *_chance_rows(rows, results).items()):
        seeds = len(row.default["match"].seeds)
        theirs = [
            figure(row.paper[column].estimate.value)
            + (f" ({figure(row.published[column])})" if column in row.published else "")
            for column in columns
        ]
        own = [with_margin(row.default[column].estimate, decimals=1) for column in _OWN_COLUMNS]
        if not row.default["sameness"].estimate.high:  # lone replies have none
            own[_OWN_COLUMNS.index("sameness")] = ""
        own.append("" if row.suggestions is None else f"{row.suggestions:.1f}")
        lines.append([f"{name} ×{seeds}" if seeds > 1 else name, *theirs, *own, *_cells(row.likelihood, likelihood)])
    header = [f"{row.contexts:,} contexts", *map(label, [*columns, *_OWN_COLUMNS, "replies", *likelihood])]
    return Table(header, lines, frozenset(range(len(rows), len(lines))))


def _against_beams(results: Results) -> Iterator[str]:
    pair = ("chvt", "transformer")
    leads = {lead.figure: lead for lead in results.leads if (lead.method, lead.baseline) == pair}
    if "sameness" in leads:
        ours, beams = ({c: results.rows[name].default[c].estimate.value for c in _OWN_COLUMNS} for name in pair)
        match, sameness = (with_margin(leads[c].estimate, signed=True, decimals=1) for c in ("match", "sameness"))
        yield (
            f"Three replies from `chvt` have a match of {ours['match']:.1f}, against {beams['match']:.1f} for the "
            f"Transformer's beams ({match}: {leads['match'].verdict}). Their sameness is {ours['sameness']:.1f} "
            f"against {beams['sameness']:.1f} ({sameness}: {leads['sameness'].verdict})."
        )


def _warnings(results: Results) -> Iterator[str | Table]:
    models = {
        f"{name}, seed {seed}" if len(row.warnings) > 1 else name: warnings
        for name, row in results.rows.items()
        for seed, warnings in enumerate(row.warnings)
    }
    lines = [[name, warning] for name, warnings in models.items() for warning in warnings]
    yield (
        "A model is checked on test replies for ignoring its context, for a contrastive loss at chance, and for a "
        f"latent that is not in use. Of {len(models)} that were checked, "
        f"{sum(map(bool, models.values())) or 'none'} drew a warning."
    )
    if lines:
        yield Table(["", "warning"], lines, numeric=False)


def _curves(results: Results) -> Iterator[plots.Picture]:
    for term, (title, unit) in _TERMS.items():
        systems = {name: [seed[term] for seed in row.curves if term in seed] for name, row in results.rows.items()}
        if systems := {name: seeds for name, seeds in systems.items() if seeds}:
            yield plots.training_curves(title, unit, systems, from_zero=term != "reply")


def _latent_maps(results: Results) -> Iterator[plots.Picture]:
    maps = {name: row.latent_map for name, row in results.rows.items() if row.latent_map}
    colourings = {
        "the reply's label": {name: list(map(coarse, own.labels)) for name, own in maps.items() if own.labels},
        "winning code": {name: [f"code {code}" for code in own.codes] for name, own in maps.items() if own.codes},
        "whether the reply asks": {
            name: ["asks" if asks else "states" for asks in own.asks]
            for name, own in maps.items()
            if not own.codes and not own.labels
        },
    }
    for by, groups in colourings.items():
        if groups:
            yield plots.latent_space(f"Means, by {by}", {name: (maps[name].means, own) for name, own in groups.items()})
            shifts = {name: (maps[name].shifts, own) for name, own in groups.items()}
            yield plots.latent_space("The same, less the prior's", shifts)


def _typical_replies(results: Results, groups: Sequence[Mapping[str, RowResult]]) -> Iterator[str | Table]:
    yield "Each system's commonest suggestions, with the share of contexts that get them. These are of the first seed."
    commonest = {
        name: [f"{share:.0%}: {reply}" for reply, share in row.commonest.items()] for name, row in results.rows.items()
    }
    yield _three_columns(commonest)
    yield "Suggestions for evenly spaced test contexts, best first. They were not picked by hand."
    for rows in groups:
        for index, example in enumerate(next(iter(rows.values())).examples):
            replies = {name: row.examples[index].replies for name, row in rows.items()}
            table = _three_columns(replies | {"really said": [example.reference]})
            context = "\n".join(f"“{' '.join(turn.split())}”" for turn in example.context[-2:])
            yield replace(table, muted=frozenset({len(replies)}), caption=context)


def _three_columns(texts: Mapping[str, Sequence[str]]) -> Table:
    lines = [[name, *[*own, "", "", ""][:3]] for name, own in texts.items()]
    return Table(["", "first", "second", "third"], lines, numeric=False)


def _table(rows: Mapping[str, RowResult], results: Results, paper: Paper) -> Table:
    chance, first = _chance_rows(rows, results), next(iter(rows.values()))
    measured = first.paper.keys() | first.likelihood.keys()
    wanted = dict.fromkeys([*paper.columns, "bleu_f1@3.5", "rating", "dialogrpt"])
    columns = [column for column in wanted if column in measured]
    lines, muted = list[list[str]](), set[int]()
    for name, row in (*rows.items(), *chance.items()):
        ours = {column: found.estimate.value for column, found in row.paper.items()} | row.likelihood
        muted |= {len(lines)} if name in chance else set()
        lines.append([name, *_cells(ours, columns)])
        if any(published := _cells(row.published, columns)):
            muted.add(len(lines))
            lines.append(["  published", *published])
    return Table([f"{first.contexts:,} contexts", *map(label, columns)], lines, frozenset(muted))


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


def _budget(results: Results) -> Table:
    rows = []
    for name, row in results.rows.items():
        if budget := row.budget:
            counts = len(row.default["match"].seeds), budget.parameters, budget.steps
            amounts = budget.epochs, budget.training_minutes, budget.answering_minutes
            rows.append([name, *(f"{count:,}" for count in counts), *(f"{amount:.2f}" for amount in amounts)])
    return Table(["", "seeds", "parameters", "steps", "epochs", "minutes training", "minutes answering"], rows)
