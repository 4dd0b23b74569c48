"""The results as the sections of a page."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from rejoinder.evaluation.baselines import CHANCE_BASELINES, FIXED_SENTENCE
from rejoinder.evaluation.document import Picture, Section, Table, column_label, format_number, with_margin
from rejoinder.evaluation.judges.roberta import JudgeCard
from rejoinder.evaluation.layout import signature_table
from rejoinder.evaluation.protocols.scorer import protocol_named
from rejoinder.experiments import plots
from rejoinder.experiments.distances import Distances
from rejoinder.experiments.labeller import coarse_label
from rejoinder.experiments.negatives import MinedNegatives
from rejoinder.experiments.plan import Paper
from rejoinder.experiments.report_labels import label_sections
from rejoinder.experiments.results import Lead, Results, RowResult
from rejoinder.experiments.scoring import COMPARED_COLUMNS
from rejoinder.experiments.theory import TheoryCheck

_OVERVIEW = (
    "`match` is how well the best of three suggestions overlaps the true reply, and `sameness` how alike the three "
    "are, both out of 100. `specific` is match less the match of the same replies in other conversations, so whatever "
    "ignores the context scores 0. These, the perplexities per word and the KL in nats are measured on test dialogues "
    "that do not resemble training ones. The first columns follow the paper's protocol, with any published figure in "
    "brackets. Rows with several seeds show their mean, and intervals are 95%, over conversations."
)
_READING = (
    "Each system has our figure under the paper's protocol, and beneath it any published one. Figures from word "
    f"vectors or from our own judge are on another scale than the published ones. The fixed reply is "
    f"“{FIXED_SENTENCE}”"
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
_LEADS = (
    "Each cell is the method's lead, with its 95% interval from a paired bootstrap over conversations. It is marked "
    "only if the interval excludes 0 and every pair of seeds agrees. With one seed that says nothing about another "
    "run, and nothing is corrected for the number of cells. Less sameness is better. Only `specific` and "
    "log-likelihood need a system to have learned something. Log-likelihood is in nats per reply, importance-weighted. "
    "It is left out between different tokenizers, and for iVAE, which has only a loose bound."
)
_PERPLEXITIES = (
    "Reconstruction is measured with z and the code chosen from the reply itself. The ELBO charges for that. The "
    "true figure is importance-weighted, which still errs high. Reply units are the active units that vary apart "
    "from the prior."
)

_LOSS_TERMS = {  # each with its title and unit
    "reply": ("Reconstruction", "nats per token"),
    "kl": ("KL", "nats per reply"),
    "contrastive": ("Contrastive loss", "nats per reply"),
}
_OVERVIEW_PAPER_COLUMNS = {"sun": ("bleu_1", "distinct_2"), "dai": ("bleu_f1", "inter_2")}
_OVERVIEW_LIKELIHOOD_COLUMNS = ("reconstruction_ppl", "true_ppl", "kl")
_LIKELIHOOD_COLUMNS = (
    "reconstruction_ppl",
    "elbo_ppl",
    "true_ppl",
    "kl",
    "active_units",
    "reply_units",
    "effective_codes",
)
_LEAD_DECIMALS = {"match": 2, "specific": 2, "sameness": 1, "log_likelihood": 2}
_SWEPT_WEIGHTS = {
    "cvae": 0.0,
    "cvae-cl-0.1": 0.1,
    "cvae-cl-0.2": 0.2,
    "cvae-cl": 0.5,
    "cvae-cl-1": 1.0,
    "cvae-cl-2": 2.0,
}

_Rows = Mapping[str, RowResult]


def result_sections(results: Results, paper: Paper) -> Iterator[Section]:
    what_was_run = Section("What was run", [results.data, results.scale])
    if results.missing:
        what_was_run.parts.append(f"Not run yet: {', '.join(results.missing)}.")
    yield what_was_run
    if not results.rows:
        yield from _further_figures(results)
        return
    # Rows that were scored on the same contexts share a table.
    groups = [dict(rows) for _, rows in groupby(results.rows.items(), key=lambda entry: entry[1].contexts)]
    overviews = [_overview_table(rows, results) for rows in groups]
    yield Section("Overview", [_OVERVIEW, *overviews, *_against_beams(results), _chance_plot(results)])
    if results.leads:
        yield Section("Does the method beat its baselines?", [_LEADS, leads_table(results)])
    if results.labels:
        yield from label_sections(results.labels)
    yield _warnings_section(results.rows)
    curves = _curve_plots(results.rows)
    if curves:
        yield Section("Training curves", [_CURVES, *curves])
    latent_maps = _latent_plots(results.rows)
    if latent_maps:
        yield Section("The latent space", [_MAP, *latent_maps])
    yield _likelihood_section(results.rows)
    yield Section("Typical replies", list(_typical_replies(results.rows, groups)))
    yield from _paper_tables(results, paper)
    yield from _further_figures(results)
    yield Section("Budget", [_cost_table(results.rows)])
    yield Section("Signatures", [signature_table(results.signatures)])


def _overview_table(rows: _Rows, results: Results) -> Table:
    paper_columns = _OVERVIEW_PAPER_COLUMNS[results.paper]
    lines = []
    for name, row in (*rows.items(), *_chance_rows(rows, results).items()):
        seeds = _seed_count(row)
        line = [f"{name} ×{seeds}" if seeds > 1 else name]
        for column in paper_columns:
            cell = format_number(row.paper[column].estimate.value)
            line.append(f"{cell} ({format_number(row.published[column])})" if column in row.published else cell)
        for column in COMPARED_COLUMNS:
            estimate = row.default[column].estimate
            has_lone_replies = column == "sameness" and not estimate.high
            line.append("" if has_lone_replies else with_margin(estimate, decimals=1))
        line.append("" if row.suggestions is None else f"{row.suggestions:.1f}")
        lines.append(line + _cells(row.likelihood, _OVERVIEW_LIKELIHOOD_COLUMNS))
    columns = [*paper_columns, *COMPARED_COLUMNS, "replies", *_OVERVIEW_LIKELIHOOD_COLUMNS]
    header = [f"{_first(rows).contexts:,} contexts", *map(column_label, columns)]
    return Table(header, lines, muted=frozenset(range(len(rows), len(lines))))


def _against_beams(results: Results) -> Iterator[str]:
    leads = {lead.figure: lead for lead in results.leads if (lead.method, lead.baseline) == ("chvt", "transformer")}
    if "sameness" not in leads:
        return

    def value(row: str, column: str) -> str:
        return f"{results.rows[row].default[column].estimate.value:.1f}"

    def lead(column: str) -> str:
        return f"{with_margin(leads[column].estimate, signed=True, decimals=1)}: {leads[column].verdict}"

    yield (
        f"Three replies from `chvt` have a match of {value('chvt', 'match')}, against {value('transformer', 'match')} "
        f"for the Transformer's beams ({lead('match')}). Their sameness is {value('chvt', 'sameness')} "
        f"against {value('transformer', 'sameness')} ({lead('sameness')})."
    )


def _chance_plot(results: Results) -> Picture:
    headline = protocol_named(results.paper).headline
    random = next(row for key, row in results.chance.items() if key.startswith("random@"))
    headlines = {name: row.paper[headline].estimate for name, row in results.rows.items()}
    specifics = {name: row.default["specific"].estimate for name, row in results.rows.items()}
    return plots.against_chance(
        {
            f"{column_label(headline)}, as in the paper": (headlines, random.paper[headline].estimate.value),
            "specific match": (specifics, random.default["specific"].estimate.value),
        }
    )


def leads_table(results: Results) -> Table:
    """The paper's figures come first, and then ours."""
    measured = dict.fromkeys(lead.figure for lead in results.leads)
    figures = [name for name in measured if name not in _LEAD_DECIMALS]
    figures += [name for name in _LEAD_DECIMALS if name in measured]
    rows = []
    for (method, baseline), group in groupby(results.leads, key=lambda lead: (lead.method, lead.baseline)):
        leads = {lead.figure: lead for lead in group}
        cells = [_lead_cell(leads[name]) if name in leads else "" for name in figures]
        rows.append([f"{method} over {baseline}", str(len(leads["match"].seeds)), *cells])
    return Table(["", "seeds", *map(column_label, figures)], rows)


def _lead_cell(lead: Lead) -> str:
    cell = with_margin(lead.estimate, signed=True, decimals=_LEAD_DECIMALS.get(lead.figure))
    return f"{cell} {lead.verdict}" if lead.verdict in ("better", "worse") else cell


def _warnings_section(rows: _Rows) -> Section:
    models = {
        f"{name}, seed {seed}" if len(row.warnings) > 1 else name: warnings
        for name, row in rows.items()
        for seed, warnings in enumerate(row.warnings)
    }
    warned = [name for name, warnings in models.items() if warnings]
    intro = (
        "A model is checked on test replies for ignoring its context, for a contrastive loss at chance, and for a "
        f"latent that is not in use. Of {len(models)} that were checked, {len(warned) or 'none'} drew a warning."
    )
    if not warned:
        return Section("Warnings", [intro])
    lines = [[name, warning] for name in warned for warning in models[name]]
    return Section("Warnings", [intro, Table(["", "warning"], lines, numeric=False)])


def _curve_plots(rows: _Rows) -> list[Picture]:
    pictures = []
    for term, (title, unit) in _LOSS_TERMS.items():
        systems = {}
        for name, row in rows.items():
            seeds = [curves[term] for curves in row.curves if term in curves]
            if seeds:
                systems[name] = seeds
        if systems:
            pictures.append(plots.training_curves(title, unit, systems, from_zero=term != "reply"))
    return pictures


def _latent_plots(rows: _Rows) -> list[Picture]:
    maps = {name: row.latent_map for name, row in rows.items() if row.latent_map}
    # These have the group of each point, for the systems that can be coloured in that way.
    by_label = {}
    by_code = {}
    by_asking = {}
    for name, latent_map in maps.items():
        if latent_map.labels:
            by_label[name] = [coarse_label(label) for label in latent_map.labels]
        if latent_map.codes:
            by_code[name] = [f"code {code}" for code in latent_map.codes]
        if not latent_map.labels and not latent_map.codes:
            by_asking[name] = ["asks" if asks else "states" for asks in latent_map.asks]
    pictures = []
    colourings = {"the reply's label": by_label, "winning code": by_code, "whether the reply asks": by_asking}
    for colouring, systems in colourings.items():
        if systems:
            means = {name: (maps[name].means, groups) for name, groups in systems.items()}
            shifts = {name: (maps[name].shifts, groups) for name, groups in systems.items()}
            pictures.append(plots.latent_space(f"Means, by {colouring}", means))
            pictures.append(plots.latent_space("The same, less the prior's", shifts))
    return pictures


def _likelihood_section(rows: _Rows) -> Section:
    section = Section("Three perplexities, and the use of the latents", [_PERPLEXITIES])
    if "chvt" in rows and "transformer" in rows:
        chvt = rows["chvt"].likelihood
        transformer_ppl = rows["transformer"].likelihood["true_ppl"]
        section.parts.append(
            "The paper gives CHVT 21.4 on DailyDialog against the Transformer's 37.2, or 0.57 of it. Here CHVT has "
            f"{chvt['reconstruction_ppl'] / transformer_ppl:.2f} of the Transformer's perplexity by reconstruction, "
            f"and {chvt['true_ppl'] / transformer_ppl:.2f} of it when measured truly."
        )
    lines = [[name, *_cells(row.likelihood, _LIKELIHOOD_COLUMNS)] for name, row in rows.items()]
    section.parts.append(Table(["", *map(column_label, _LIKELIHOOD_COLUMNS)], lines))
    return section


def _typical_replies(all_rows: _Rows, groups: Sequence[_Rows]) -> Iterator[str | Table]:
    yield "Each system's commonest suggestions, with the share of contexts that get them. These are of the first seed."
    commonest = {
        name: [f"{fraction:.0%}: {reply}" for reply, fraction in row.commonest.items()]
        for name, row in all_rows.items()
    }
    yield _replies_table(commonest)
    yield "Suggestions for evenly spaced test contexts, best first. They were not picked by hand."
    for rows in groups:
        for index, example in enumerate(_first(rows).examples):
            replies = {name: row.examples[index].replies for name, row in rows.items()}
            table = _replies_table(replies | {"really said": [example.reference]})
            context = "\n".join(f"“{' '.join(turn.split())}”" for turn in example.context[-2:])
            yield replace(table, muted=frozenset({len(replies)}), caption=context)


def _replies_table(systems: Mapping[str, Sequence[str]]) -> Table:
    lines = []
    for name, replies in systems.items():
        first, second, third, *_ = [*replies, "", "", ""]
        lines.append([name, first, second, third])
    return Table(["", "first", "second", "third"], lines, numeric=False)


def _paper_tables(results: Results, paper: Paper) -> Iterator[Section]:
    """The paper's tables, as far as they have been run. The first one says how to read them."""
    notes = [_READING] if results.vectors else [_READING, _NO_VECTORS]
    for title, names in paper.tables.items():
        rows = {name: results.rows[name] for name in names if name in results.rows}
        if rows:
            yield Section(title, [*notes, _paper_table(rows, results, paper)])
            notes = []


def _paper_table(rows: _Rows, results: Results, paper: Paper) -> Table:
    first = _first(rows)
    wanted = dict.fromkeys([*paper.columns, "bleu_f1@3.5", "rating", "dialogrpt"])
    columns = [column for column in wanted if column in first.paper or column in first.likelihood]
    chance = _chance_rows(rows, results)
    lines: list[list[str]] = []
    muted = set()
    for name, row in (*rows.items(), *chance.items()):
        if name in chance:
            muted.add(len(lines))
        values = {column: figure.estimate.value for column, figure in row.paper.items()} | row.likelihood
        lines.append([name, *_cells(values, columns)])
        published = _cells(row.published, columns)
        if any(published):
            muted.add(len(lines))
            lines.append(["  published", *published])
    return Table([f"{first.contexts:,} contexts", *map(column_label, columns)], lines, frozenset(muted))


def _further_figures(results: Results) -> Iterator[Section]:
    swept = {weight: results.rows[name] for name, weight in _SWEPT_WEIGHTS.items() if name in results.rows}
    if len(swept) > 1:
        yield _sweep_section(swept)
    if results.negatives:
        yield _negatives_section(results.negatives)
    if results.distances:
        yield _distances_section(results.distances)
    if results.theory:
        yield _theory_section(results.theory)
    if results.judge:
        yield _judge_section(results.judge)


def _sweep_section(rows_by_weight: Mapping[float, RowResult]) -> Section:
    rows = rows_by_weight.values()
    f1 = [row.paper["bleu_f1"].estimate for row in rows]
    published_f1 = [row.published["bleu_f1"] for row in rows if "bleu_f1" in row.published]
    specific = [row.default["specific"].estimate for row in rows]
    picture = plots.sweep(list(rows_by_weight), {"bleu-f1": (f1, published_f1), "specific match": (specific, [])})
    return Section("The weight sweep", [picture])


def _negatives_section(mined: MinedNegatives) -> Section:
    means = ", ".join(f"{score:.2f} for {name}" for name, score in mined.scores.items())
    text = (
        f"The matcher puts the true reply first among ten for {mined.recall:.0%} of held-out contexts. Its mean "
        f"score on training contexts is {means} replies. These examples are a random draw."
    )
    lines = [["\n".join(each.context), each.reference, "\n".join(each.negatives)] for each in mined.examples]
    table = Table(["context", "true reply", "negatives"], lines, numeric=False)
    return Section("Mined negatives (figure 4)", [text, table])


def _distances_section(distances: Distances) -> Section:
    negative_fraction = distances["per token"]["negative_means"][-1]
    text = (
        "A CVAE that only reconstructs. Theorem 1 assumes that the variances become equal, and Proposition 1 that "
        f"no mean is negative. With per-token Gaussians, {negative_fraction:.0%} of the means are at the end."
    )
    return Section("Distances between posteriors (figure 3)", [text, plots.distances(distances)])


def _theory_section(checks: Sequence[TheoryCheck]) -> Section:
    text = "Random sets of 8 posteriors in one dimension, with the best prior found by descent."
    lines = [[check.claim, check.case, f"{check.holds:.1%}", f"{check.largest_error:.2g}"] for check in checks]
    table = Table(["claim", "case", "holds in", "largest error, nats"], lines, numeric=False)
    return Section("Theorem 1 and Proposition 1", [text, table])


def _judge_section(card: JudgeCard) -> Section:
    text = f"`rating` is from our own judge, trained from {card.base}. Its agreement with held-out ratings by people:"
    lines = [
        [name, str(agreement.replies), with_margin(agreement.spearman), format_number(agreement.pearson)]
        for name, agreement in card.agreement.items()
    ]
    return Section("The judge", [text, Table(["", "replies", "Spearman", "Pearson"], lines)])


def _cost_table(rows: _Rows) -> Table:
    lines = []
    for name, row in rows.items():
        if row.budget:
            counts = (_seed_count(row), row.budget.parameters, row.budget.steps)
            amounts = (row.budget.epochs, row.budget.training_minutes, row.budget.answering_minutes)
            lines.append([name, *(f"{count:,}" for count in counts), *(f"{amount:.2f}" for amount in amounts)])
    return Table(["", "seeds", "parameters", "steps", "epochs", "minutes training", "minutes answering"], lines)


def _chance_rows(rows: _Rows, results: Results) -> dict[str, RowResult]:
    """The chance rows that were scored on the same contexts as these rows, by their labels."""
    labels = {baseline.name: baseline.label for baseline in CHANCE_BASELINES}
    contexts = _first(rows).contexts
    return {labels[key.partition("@")[0]]: row for key, row in results.chance.items() if row.contexts == contexts}


def _cells(values: Mapping[str, float], columns: Sequence[str]) -> list[str]:
    """A cell for each column, which is empty if there is no value."""
    cells = []
    for column in columns:
        if column not in values:
            cells.append("")
        elif column.endswith("_units"):
            cells.append(f"{values[column]:.0f}")
        else:
            cells.append(format_number(values[column]))
    return cells


def _first(rows: _Rows) -> RowResult:
    return next(iter(rows.values()))


def _seed_count(row: RowResult) -> int:
    return len(row.default["match"].seeds)
