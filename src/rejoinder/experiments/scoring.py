"""From the stored outputs of finished runs to figures and comparisons."""

import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.evaluation.baselines import CHANCE_BASELINES, BaselineInputs, baseline_answers
from rejoinder.evaluation.bootstrap import Measure, paired
from rejoinder.evaluation.cases import conversation_numbers, evenly_spaced
from rejoinder.evaluation.judges import Judge
from rejoinder.evaluation.likelihood import Likelihood
from rejoinder.evaluation.metrics import Answers
from rejoinder.evaluation.protocols.common import Columns, MetricOptions
from rejoinder.evaluation.protocols.scorer import DAI, DEFAULT, EvalProtocol, Scorer, rate_first_replies, rating_columns
from rejoinder.evaluation.report import spaced_samples
from rejoinder.experiments.datasets import Dataset
from rejoinder.experiments.plan import PlannedRow, key_of
from rejoinder.experiments.results import Lead, RowCost, RowFigure, RowResult
from rejoinder.experiments.runs import RunOutput
from rejoinder.experiments.study import Study
from rejoinder.store.files import replacing

COMPARED_COLUMNS = ("match", "specific", "sameness")  # of the default protocol

_JUDGES_COLUMNS = ("rating", "dialogrpt")
_LATENT_USE = ("kl", "active_units", "reply_units", "code_information", "effective_codes")
_EXAMPLES = 4
_COMMONEST = 3


@dataclass(frozen=True)
class ScoredRow:
    """Each field has an entry for each seed. A chance row has no outputs and no likelihood."""

    paper: list[Columns]
    default: list[Columns]
    outputs: Sequence[RunOutput] = ()
    log_likelihoods: Sequence[Measure] = ()

    @property
    def suggestions_per_context(self) -> float:
        return fmean(len(replies) for output in self.outputs for replies in output.suggestions)


@dataclass(frozen=True)
class TableScorer:
    """Scores rows that were run on equally many contexts."""

    protocol: EvalProtocol  # the paper's
    dataset: Dataset
    contexts: int
    options: MetricOptions
    judges: Sequence[Judge]
    judged_contexts: int
    ratings_folder: Path

    def score(
        self, rows: Sequence[PlannedRow], outputs: Mapping[str, Sequence[RunOutput]]
    ) -> tuple[dict[str, ScoredRow], dict[str, ScoredRow]]:
        """The rows and the chance rows, each by name. `outputs` has those of each row's finished seeds."""
        known = self.dataset.train
        test = self.dataset.cases("test", self.contexts)
        clean = self.dataset.cases("clean", self.contexts)
        count = self.protocol.replies
        raw = baseline_answers(CHANCE_BASELINES, BaselineInputs(test, known, count, copies=count))
        suggestions = baseline_answers(CHANCE_BASELINES, BaselineInputs(clean, known, DEFAULT.replies))
        chance_names = list(raw)
        for row in rows:
            for run, output in zip(row.runs, outputs[row.name], strict=False):
                raw[run.name] = output.raw
                suggestions[run.name] = output.suggestions
        paper = self._paper_columns(raw, test)
        default = Scorer(DEFAULT, clean, known).score(suggestions)

        scored = {}
        for row in rows:
            run_names = [run.name for run in row.runs[: len(outputs[row.name])]]
            conversations = conversation_numbers(evenly_spaced(clean, row.effort.likelihood_replies))
            scored[row.name] = ScoredRow(
                paper=[paper[name] for name in run_names],
                default=[default[name] for name in run_names],
                outputs=outputs[row.name],
                log_likelihoods=[
                    Measure.mean([-nats for nats in output.nats]).clustered(conversations)
                    for output in outputs[row.name]
                ],
            )
        return scored, {name: ScoredRow([paper[name]], [default[name]]) for name in chance_names}

    def _paper_columns(self, systems: Mapping[str, Answers], cases: Sequence[Dialogue]) -> dict[str, Columns]:
        scorer = Scorer(self.protocol, cases, self.dataset.train, self.options)
        rows = scorer.score(systems)
        if self.protocol is DAI and self.options.smoothing == MetricOptions.smoothing:
            # NLTK 3.5 was current at the paper's date, so its BLEU is given as well.
            later_options = replace(self.options, smoothing="7@3.5", vectors="")
            for name, columns in replace(scorer, options=later_options).score(systems).items():
                rows[name]["bleu_f1@3.5"] = columns["bleu_f1"]
        for judge in self.judges:
            for name, answers in systems.items():
                rows[name] |= self._ratings(judge, cases, answers)
        return rows

    def _ratings(self, judge: Judge, cases: Sequence[Dialogue], answers: Answers) -> Columns:
        """Rate the first replies to evenly spaced contexts. Judging is slow, so the ratings are stored."""
        cases = evenly_spaced(cases, self.judged_contexts)
        first_replies = [replies[:1] for replies in evenly_spaced(answers, self.judged_contexts)]
        path = self.ratings_folder / f"{key_of(judge.identity, cases, first_replies)}.json"
        if not path.exists():
            self.ratings_folder.mkdir(exist_ok=True)
            with replacing(path) as draft:
                draft.write_text(json.dumps(rate_first_replies(judge, cases, first_replies)))
        return rating_columns(json.loads(path.read_bytes()), cases, f"{judge.signature}|contexts:{len(cases)}")


def basic_result(scored: ScoredRow, published: Mapping[str, float]) -> RowResult:
    """The part of a row's result that a chance row has too."""
    return RowResult(
        contexts=scored.default[0]["match"].measure.size,
        published={name: value for name, value in published.items() if not math.isnan(value)},
        paper=_over_seeds(scored.paper),
        default=_over_seeds(scored.default),
    )


def row_result(
    row: PlannedRow, scored: ScoredRow, studies: Sequence[Study], dataset: Dataset, published: Mapping[str, float]
) -> RowResult:
    result = basic_result(scored, published)
    likelihoods = [_likelihood_figures(output.likelihood) for output in scored.outputs]
    result.likelihood = {name: fmean(figures[name] for figures in likelihoods) for name in likelihoods[0]}
    result.budget = _cost(row, scored.outputs)
    result.suggestions = scored.suggestions_per_context

    answers = scored.outputs[0].suggestions
    result.examples = spaced_samples(dataset.cases("clean", row.effort.contexts), answers, _EXAMPLES)
    uses = Counter(reply for replies in answers for reply in dict.fromkeys(replies))
    result.commonest = {reply: count / len(answers) for reply, count in uses.most_common(_COMMONEST)}

    result.curves = [study.curves for study in studies]
    result.warnings = [study.warnings for study in studies]
    result.latent_map = studies[0].latent_map if studies else None
    return result


def _over_seeds(seeds: Sequence[Columns]) -> dict[str, RowFigure]:
    figures = {}
    for name in seeds[0]:
        measures = [columns[name].measure for columns in seeds]
        figures[name] = RowFigure(
            estimate=Measure.average(measures).estimate(), seeds=[measure.value for measure in measures]
        )
    return figures


def _likelihood_figures(likelihood: Likelihood) -> dict[str, float]:
    """The perplexities per word, and the use of the latents, as far as the system has them."""
    perplexities = {
        "reconstruction_ppl": likelihood.reconstruction_perplexity,
        "elbo_ppl": likelihood.elbo_perplexity,
        "true_ppl": likelihood.perplexity,
    }
    figures = {name: each.value**likelihood.tokens_per_word for name, each in perplexities.items() if each}
    for name in _LATENT_USE:
        value = getattr(likelihood, name)
        if value is not None:
            figures[name] = value
    return figures


def _cost(row: PlannedRow, outputs: Sequence[RunOutput]) -> RowCost:
    """Steps and epochs include those of a reference model. A row that borrows its model spent no time on training."""
    summary = outputs[0].summary
    reference_steps = int(row.settings.get("stages.reference_steps", 0))
    return RowCost(
        parameters=outputs[0].parameters,
        steps=summary.steps + reference_steps,
        epochs=summary.epochs * (1 + reference_steps / max(summary.steps, 1)),
        training_minutes=sum(output.summary.minutes for output in outputs) if row.has_own_model else 0.0,
        answering_minutes=sum(output.answering_minutes for output in outputs),
    )


def method_leads(protocol: EvalProtocol, method: str, baseline: str, rows: Mapping[str, ScoredRow]) -> list[Lead]:
    """The method's leads over its baseline in the paper's headline figure, and in those that chance cannot reach."""
    method_measures = _compared_measures(protocol, rows[method])
    baseline_measures = _compared_measures(protocol, rows[baseline])
    if not _are_comparable(rows[method].outputs[0].likelihood, rows[baseline].outputs[0].likelihood):
        del method_measures["log_likelihood"]
    if min(rows[method].suggestions_per_context, rows[baseline].suggestions_per_context) < 2:
        del method_measures["sameness"]  # a lone reply resembles no other
    leads = []
    for figure, ours in method_measures.items():
        theirs = baseline_measures[figure]
        if ours[0].size != theirs[0].size:
            continue
        difference = paired(Measure.average(ours), Measure.average(theirs))
        seeds = [first.value - second.value for first, second in zip(ours, theirs, strict=False)]
        leads.append(
            Lead(method=method, baseline=baseline, figure=figure, estimate=difference.lead, p=difference.p, seeds=seeds)
        )
    return leads


def _compared_measures(protocol: EvalProtocol, row: ScoredRow) -> dict[str, list[Measure]]:
    """Each figure in which rows are compared, with a measure for each seed."""
    measures = {}
    for name in (protocol.headline, *_JUDGES_COLUMNS):
        if name in row.paper[0]:
            measures[name] = [columns[name].measure for columns in row.paper]
    for name in COMPARED_COLUMNS:
        measures[name] = [columns[name].measure for columns in row.default]
    measures["log_likelihood"] = list(row.log_likelihoods)
    return measures


def _are_comparable(first: Likelihood, second: Likelihood) -> bool:
    """Whether both scored the same tokens, and neither has only the loose bound of a latent without a density."""
    have_densities = first.elbo_perplexity is not None and second.elbo_perplexity is not None
    return have_densities and first.tokens_per_word == second.tokens_per_word
