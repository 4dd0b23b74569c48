"""`evaluate`: from held-out conversations to a report."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from rejoinder.arguments import PathLike, as_names, as_paths
from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.errors import RejoinderError
from rejoinder.evaluation.baselines import BaselineInputs, baseline_answers
from rejoinder.evaluation.bootstrap import Estimate, paired
from rejoinder.evaluation.coverage import measure_coverage
from rejoinder.evaluation.eval_set import DEFAULT_LIMIT, EvalSet, EvaluatedSystem
from rejoinder.evaluation.faults import network_verdicts
from rejoinder.evaluation.judges import load_judge
from rejoinder.evaluation.metrics import Answers
from rejoinder.evaluation.protocols.common import Columns, MetricOptions
from rejoinder.evaluation.protocols.scorer import EvalProtocol, Scorer, protocol_named
from rejoinder.evaluation.report import Report, Scores, baseline_verdicts, spaced_samples, typing_verdicts
from rejoinder.extras import needing_extra
from rejoinder.readers.intake import Intake
from rejoinder.readers.macros import Macro
from rejoinder.store.config import Diagnosis
from rejoinder.suggest.responder import Responder
from rejoinder.suggest.types import texts_of

if TYPE_CHECKING:
    from rejoinder.evaluation.likelihood import Likelihood

_SAMPLES = 5


class _NetworkFindings(NamedTuple):
    likelihood: "Likelihood | None"
    diagnosis: Diagnosis | None
    verdicts: list[str]


def evaluate(
    data: PathLike | Sequence[PathLike],
    model: PathLike | None = None,
    *,
    replies: PathLike | None = None,
    train: PathLike | Sequence[PathLike] | None = None,
    reply_as: str | Sequence[str] = (),
    n: int | None = None,
    method: str = "default",
    limit: int = DEFAULT_LIMIT,
    typed: int | None = None,
    seed: int = 0,
    settings: Mapping[str, object] | None = None,
    quiet: bool = False,
    columns: Mapping[str, str] | None = None,
    dates: str | None = None,
    encoding: str | None = None,
    approved: Sequence[str | Macro] | None = None,
    protocol: str = "default",
    judge: PathLike | Sequence[PathLike] = (),
    vectors: PathLike = MetricOptions.vectors,
    smoothing: str = MetricOptions.smoothing,
    bleu_order: int = MetricOptions.bleu_order,
) -> Report:
    """Score a model folder, or a file of another system's `replies`, on at most `limit` contexts (0 for all).

    `train` is the data for the lookup baseline. It defaults to the files that the model was trained on, if still there.
    `typed` is the number of replies on which a model's keystrokes saved are measured (0 for none). By default it is
    as many as take about as long as the answering.
    The arguments after `protocol` apply to the protocols "dai" and "sun".
    """
    if (model is None) == (replies is None):
        raise RejoinderError("Give either --model or --replies.")
    eval_protocol = protocol_named(protocol)
    options = MetricOptions(smoothing, bleu_order, str(vectors))
    if not eval_protocol.is_from_paper and (judge or options != MetricOptions()):
        raise RejoinderError("--judge, --vectors, --smoothing and --bleu-order go with --protocol dai or sun.")
    makes_suggestions = model is not None and not eval_protocol.is_from_paper
    if approved is not None and not makes_suggestions:
        raise RejoinderError("--approved goes with --model and the default protocol.")
    if typed is not None and (not isinstance(typed, int) or typed < 0):
        raise RejoinderError("--typed must be a whole number of replies, or 0 for none.")
    if typed and not makes_suggestions:
        raise RejoinderError("--typed goes with --model and the default protocol.")

    judges = [load_judge(name) for name in as_names(judge)]
    responder = None if model is None else Responder.load(model, settings, approved=approved)
    system = EvaluatedSystem(as_paths(model or replies)[0], responder)
    intake = Intake(dict(columns or {}), dates, encoding)
    eval_set = EvalSet.set_up(
        as_paths(data), [system], as_paths(train), as_names(reply_as), eval_protocol, limit, intake
    )
    cases = eval_set.cases

    answers: Answers
    if responder and makes_suggestions:
        suggestions = eval_set.suggestions(responder, n, seed, method, quiet)
        answers = texts_of(suggestions)
        coverage = measure_coverage(responder, cases, suggestions)
        keystrokes = eval_set.keystrokes(responder, typed, seed, method, quiet)
    else:
        answers = eval_set.answers(system, n, seed, method, quiet)
        coverage = []
        keystrokes = None
    network = _network_findings(responder, cases, seed)

    all_answers = {"system": answers} | _baseline_answers(eval_set, answers, n)
    rows = Scorer(eval_protocol, cases, eval_set.known, options, judges).score(all_answers)
    leads = _leads(eval_protocol, rows)
    return Report(
        protocol=protocol,
        contexts=len(cases),
        scores={name: _scores(eval_protocol, row, all_answers[name]) for name, row in rows.items()},
        signatures={name: column.signature for name, column in rows["system"].items()},
        leads=leads,
        coverage=coverage,
        keystrokes=keystrokes,
        likelihood=network.likelihood,
        diagnosis=network.diagnosis,
        samples=spaced_samples(cases, answers, _SAMPLES),
        verdicts=[
            *baseline_verdicts(eval_protocol, leads, len(cases)),
            *typing_verdicts(keystrokes),
            *network.verdicts,
            *eval_set.notes(),
        ],
    )


def _network_findings(responder: Responder | None, cases: Sequence[Dialogue], seed: int) -> _NetworkFindings:
    if not responder or not responder.model.config.recipe.has_network:
        return _NetworkFindings(None, None, [])
    with needing_extra("Evaluating a network"):
        from rejoinder.evaluation.diagnostics import diagnose
        from rejoinder.evaluation.likelihood import measure_likelihood

    diagnosis = diagnose(responder.model, responder.model.system, cases, seed)
    return _NetworkFindings(measure_likelihood(responder.model, cases, seed), diagnosis, network_verdicts(diagnosis))


def _baseline_answers(eval_set: EvalSet, answers: Answers, n: int | None) -> dict[str, Answers]:
    protocol = eval_set.protocol
    if protocol.is_from_paper:
        count = max(map(len, answers)) or protocol.replies
        inputs = BaselineInputs(eval_set.cases, eval_set.known, count, copies=count)
    else:
        inputs = BaselineInputs(eval_set.cases, eval_set.lookup_data, n or protocol.replies, system_answers=answers)
    return baseline_answers(protocol.baselines, inputs)


def _leads(protocol: EvalProtocol, rows: Mapping[str, Columns]) -> dict[str, Estimate]:
    headlines = {name: row[protocol.headline].measure for name, row in rows.items()}
    return {
        baseline.name: paired(headlines["system"], headlines[baseline.name]).lead
        for baseline in protocol.baselines
        if baseline.is_rival and baseline.name in rows
    }


def _scores(protocol: EvalProtocol, row: Columns, answers: Answers) -> Scores | dict[str, Estimate]:
    estimates = {name: column.measure.estimate() for name, column in row.items()}
    if protocol.is_from_paper:
        return estimates
    return Scores(**estimates, replies=fmean(map(len, answers)))
