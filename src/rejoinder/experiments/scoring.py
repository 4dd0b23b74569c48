"""From the stored answers of all finished runs to figures and comparisons."""

import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.evaluation.bootstrap import Measure, paired
from rejoinder.evaluation.judges import Judge
from rejoinder.evaluation.likelihood import Likelihood
from rejoinder.evaluation.metrics import Answers
from rejoinder.evaluation.protocols.common import MetricOptions
from rejoinder.evaluation.protocols.scorer import HEADLINES, Columns, Scorer, judge_first_replies, rating_columns
from rejoinder.experiments.answering import RunOutput
from rejoinder.experiments.datasets import Dataset
from rejoinder.experiments.plan import Row, key_of
from rejoinder.experiments.results import Budget, Example, Figure, Lead, RowResult
from rejoinder.experiments.study import Study
from rejoinder.store.files import replacing

_EXAMPLES, _COMMONEST = 4, 3
_LATENT_USE = ("kl", "active_units", "reply_units", "code_information", "effective_codes")


@dataclass(frozen=True)
class Scored:
    """A row's columns, with an entry for each seed."""

    paper: list[Columns]
    default: list[Columns]
    outputs: Sequence[RunOutput] = ()


@dataclass(frozen=True)
class TableScorer:
    """Everything that rows with equally many contexts are scored against."""

    paper: str
    dataset: Dataset
    contexts: int
    choices: MetricOptions
    judges: Sequence[Judge]
    judged: int
    cache: Path

    def score(self, outputs: Mapping[str, Sequence[RunOutput]]) -> tuple[dict[str, Scored], dict[str, Scored]]:
        """The rows, and the chance rows."""
        known = self.dataset.train
        test, clean = (self.dataset.cases(split, self.contexts) for split in ("test", "clean"))
        theirs, ours = Scorer(self.paper, test, known, self.choices), Scorer("default", clean, known)
        runs = {f"{name}/{seed}": run for name, own in outputs.items() for seed, run in enumerate(own)}
        raw = {key: run.raw for key, run in runs.items()} | (chance := theirs.baselines())
        paper = theirs.score(raw)
        default = ours.score({key: run.suggestions for key, run in runs.items()} | ours.baselines())
        if (
            self.paper == "dai" and self.choices.smoothing == MetricOptions.smoothing
        ):  # NLTK 3.5 was current at its date
            later = replace(theirs, choices=replace(self.choices, smoothing="7@3.5", vectors="")).score(raw)
            paper = {key: columns | {"bleu_f1@3.5": later[key]["bleu_f1"]} for key, columns in paper.items()}
        for judge in self.judges:
            paper = {key: columns | self._ratings(judge, test, raw[key]) for key, columns in paper.items()}
        keys = {name: [f"{name}/{seed}" for seed in range(len(own))] for name, own in outputs.items()}
        return (
            {
                name: Scored([paper[k] for k in own], [default[k] for k in own], outputs[name])
                for name, own in keys.items()
            },
            {name: Scored([paper[name]], [default[name]]) for name in chance},
        )

    def _ratings(self, judge: Judge, cases: Sequence[Dialogue], answers: Answers) -> Columns:
        """Of evenly spaced contexts. Judging is slow, so ratings are kept."""
        step = math.ceil(len(cases) / self.judged)
        cases, answers = cases[::step], [replies[:1] for replies in answers[::step]]
        path = self.cache / f"{key_of(judge.identity, cases, answers)}.json"
        if not path.exists():
            self.cache.mkdir(exist_ok=True)
            with replacing(path) as draft:
                draft.write_text(json.dumps(judge_first_replies(judge, cases, answers)))
        return rating_columns(json.loads(path.read_bytes()), f"{judge.signature}|contexts:{len(cases)}")


def row_result(scored: Scored, row: Row | None = None, published: Mapping[str, float] | None = None) -> RowResult:
    result = RowResult(
        contexts=scored.default[0]["match"].measure.contexts,
        published={name: value for name, value in (published or {}).items() if not math.isnan(value)},
        paper=_figures(scored.paper),
        default=_figures(scored.default),
    )
    if row is None:
        return result
    outputs, summary = scored.outputs, scored.outputs[0].summary
    uses = [_likelihood(output) for output in outputs]
    result.likelihood = {name: fmean(use[name] for use in uses) for name in uses[0]}
    result.budget = Budget(
        parameters=outputs[0].parameters,
        steps=summary.steps + int(row.settings.get("stages.reference_steps", 0)),
        epochs=summary.epochs * (1 + int(row.settings.get("stages.reference_steps", 0)) / max(summary.steps, 1)),
        training_minutes=sum(output.summary.minutes for output in outputs) * (row.run == row.name),
        answering_minutes=sum(output.answering_minutes for output in outputs),
    )
    result.suggestions = _suggestions(scored)
    return result


def _suggestions(row: Scored) -> float:
    return fmean(len(replies) for output in row.outputs for replies in output.suggestions)


def with_samples(result: RowResult, cases: Sequence[Dialogue], answers: Answers) -> RowResult:
    """Examples are evenly spaced, not chosen."""
    examples = [
        Example(context=[turn.text for turn in case.turns], reference=case.references[0], replies=list(replies))
        for case, replies in list(zip(cases, answers, strict=True))[:: max(len(cases) // _EXAMPLES, 1)][:_EXAMPLES]
    ]
    uses = Counter(reply for replies in answers for reply in dict.fromkeys(replies))
    commonest = {reply: count / len(answers) for reply, count in uses.most_common(_COMMONEST)}
    return result.model_copy(update={"examples": examples, "commonest": commonest})


def with_studies(result: RowResult, studies: Sequence[Study]) -> RowResult:
    found = {
        "curves": [study.curves for study in studies],
        "warnings": [study.warnings for study in studies],
        "latent_map": studies[0].latent_map if studies else None,
    }
    return result.model_copy(update=found)


def _figures(seeds: Sequence[Columns]) -> dict[str, Figure]:
    measures = {name: [columns[name].measure for columns in seeds] for name in seeds[0]}
    return {
        name: Figure(estimate=Measure.average(own).estimate(), seeds=[measure.value for measure in own])
        for name, own in measures.items()
    }


def _likelihood(output: RunOutput) -> dict[str, float]:
    found = output.likelihood
    kinds = {"reconstruction": found.reconstruction_perplexity, "elbo": found.elbo_perplexity, "true": found.perplexity}
    per_word = {f"{name}_ppl": each.value**found.tokens_per_word for name, each in kinds.items() if each}
    return per_word | {name: value for name in _LATENT_USE if (value := getattr(found, name)) is not None}


def leads(paper: str, method: str, baseline: str, rows: Mapping[str, Scored]) -> list[Lead]:
    """In the paper's headline figure, and in those that chance cannot reach."""
    found = []
    ours, theirs = _deciding(paper, rows[method]), _deciding(paper, rows[baseline])
    if not _same_likelihood(rows[method].outputs[0].likelihood, rows[baseline].outputs[0].likelihood):
        del ours["log_likelihood"]
    if min(_suggestions(rows[method]), _suggestions(rows[baseline])) < 2:  # a lone reply resembles no other
        del ours["sameness"]
    for figure in (figure for figure in ours if ours[figure][0].contexts == theirs[figure][0].contexts):
        difference = paired(Measure.average(ours[figure]), Measure.average(theirs[figure]))
        seeds = [first.value - second.value for first, second in zip(ours[figure], theirs[figure], strict=False)]
        found.append(
            Lead(method=method, baseline=baseline, figure=figure, estimate=difference.lead, p=difference.p, seeds=seeds)
        )
    return found


def _same_likelihood(first: Likelihood, second: Likelihood) -> bool:
    """Whether both scored the same tokens, and neither has only the loose bound of a latent without a density."""
    return first.tokens_per_word == second.tokens_per_word and None not in (
        first.elbo_perplexity,
        second.elbo_perplexity,
    )


def _deciding(paper: str, row: Scored) -> dict[str, list[Measure]]:
    by_paper = [HEADLINES[paper], *(name for name in ("rating", "dialogrpt") if name in row.paper[0])]
    return {
        **{name: [columns[name].measure for columns in row.paper] for name in by_paper},
        **{name: [columns[name].measure for columns in row.default] for name in ("match", "specific", "sameness")},
        "log_likelihood": [Measure.mean([-nats for nats in output.nats]) for output in row.outputs],
    }
