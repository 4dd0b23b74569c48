"""`evaluate`: from held-out conversations to a report."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from rejoinder.arguments import PathLike, as_names, as_paths
from rejoinder.dialogues.dialogue import Dialogue, reply_texts
from rejoinder.errors import RejoinderError
from rejoinder.evaluation import baselines
from rejoinder.evaluation.bootstrap import paired
from rejoinder.evaluation.coverage import Coverage, quality_by_share
from rejoinder.evaluation.faults import network_verdicts
from rejoinder.evaluation.judges import Judge, load_judge
from rejoinder.evaluation.keystrokes import Keystrokes
from rejoinder.evaluation.metrics import Answers, matches, mean_over_cases, score
from rejoinder.evaluation.protocols.common import MetricOptions
from rejoinder.evaluation.protocols.scorer import HEADLINES, Scorer
from rejoinder.evaluation.report import PaperReport, Report, Sample, floor_verdicts, typing_verdicts
from rejoinder.evaluation.trial import EvalSet, EvaluatedSystem
from rejoinder.extras import needing_extra
from rejoinder.readers.intake import Intake
from rejoinder.readers.macros import Macro
from rejoinder.store.config import Diagnosis
from rejoinder.suggest.responder import Responder
from rejoinder.suggest.types import Request, texts_of

if TYPE_CHECKING:
    from rejoinder.evaluation.likelihood import Likelihood

DEFAULT_LIMIT = 1000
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
) -> Report | PaperReport:
    """Score a model folder, or a file of another system's `replies`, on at most `limit` contexts (0 for all).

    `train` is the data for the lookup floor. It defaults to the files that the model was trained on, if still there.
    `typed` is the number of replies on which a model's keystrokes saved are measured (0 for none). By default it is
    as many as take about as long as the answering.
    The arguments after `protocol` apply to the protocols "dai" and "sun", which give a `PaperReport`.
    """
    if (model is None) == (replies is None):
        raise RejoinderError("Give either --model or --replies.")
    choices = MetricOptions(smoothing, bleu_order, str(vectors))
    if protocol == "default" and (judge or choices != MetricOptions()):
        raise RejoinderError("--judge, --vectors, --smoothing and --bleu-order go with --protocol dai or sun.")
    if approved is not None and (protocol != "default" or model is None):
        raise RejoinderError("--approved goes with --model and the default protocol.")
    if typed is not None and (not isinstance(typed, int) or typed < 0):
        raise RejoinderError("--typed must be a whole number of replies, or 0 for none.")
    if typed and (protocol != "default" or model is None):
        raise RejoinderError("--typed goes with --model and the default protocol.")
    judges = [load_judge(name) for name in as_names(judge)]
    responder = None if model is None else Responder.load(model, settings, approved=approved)
    contestant = EvaluatedSystem(as_paths(model or replies)[0], responder)
    intake = Intake(dict(columns or {}), dates, encoding)
    trial = EvalSet.set_up(as_paths(data), [contestant], as_paths(train), as_names(reply_as), protocol, limit, intake)
    answers: Answers
    if responder and protocol == "default":
        found = trial.suggestions(responder, Request(3 if n is None else n, seed, method, always=True), quiet)
        answers, coverage = texts_of(found), quality_by_share(responder, trial.cases, found)
    else:
        answers, coverage = trial.answers(contestant, n, seed, method, quiet), []
    network = _network_findings(responder, trial.cases, seed)
    if protocol == "default":
        keystrokes = trial.keystrokes(responder, typed, seed, method, quiet) if responder else None
        return _default_report(trial, answers, network, coverage, keystrokes, n or 3)
    return _paper_report(trial, answers, network, choices, judges)


def _network_findings(responder: Responder | None, cases: Sequence[Dialogue], seed: int) -> _NetworkFindings:
    if not responder or not responder.model.config.recipe.has_network:
        return _NetworkFindings(None, None, [])
    with needing_extra("Evaluating a network"):
        from rejoinder.evaluation.diagnostics import diagnose
        from rejoinder.evaluation.likelihood import measure_likelihood

    diagnosis = diagnose(responder.model, responder.model.system, cases, seed)
    return _NetworkFindings(measure_likelihood(responder, cases, seed), diagnosis, network_verdicts(diagnosis))


def _default_report(
    trial: EvalSet,
    answers: Answers,
    network: _NetworkFindings,
    coverage: list[Coverage],
    keystrokes: Keystrokes | None,
    n: int,
) -> Report:
    cases, references = trial.cases, [case.references for case in trial.cases]
    rivals = _floors(cases, answers, trial.known_to_floors, n)
    own = matches(answers, references)
    leads = {name: mean_over_cases(own - matches(theirs, references), trial.cases) for name, theirs in rivals.items()}
    return Report(
        contexts=len(cases),
        scores={name: score(given, references) for name, given in ({"system": answers} | rivals).items()},
        leads=leads,
        coverage=coverage,
        keystrokes=keystrokes,
        likelihood=network.likelihood,
        diagnosis=network.diagnosis,
        samples=_samples(cases, answers),
        verdicts=floor_verdicts(leads, len(cases), "match")
        + typing_verdicts(keystrokes)
        + network.verdicts
        + trial.notes(),
    )


def _paper_report(
    trial: EvalSet, answers: Answers, network: _NetworkFindings, choices: MetricOptions, judges: Sequence[Judge]
) -> PaperReport:
    scorer, headline = Scorer(trial.protocol, trial.cases, trial.known, choices, judges), HEADLINES[trial.protocol]
    rows = scorer.score({"system": answers} | scorer.baselines(max(map(len, answers))))
    chance = {name: rows[name][headline].measure for name in ("random", "fixed", "echo")}
    leads = {name: paired(rows["system"][headline].measure, theirs).lead for name, theirs in chance.items()}
    return PaperReport(
        protocol=trial.protocol,
        contexts=len(trial.cases),
        scores={row: {name: column.measure.estimate() for name, column in own.items()} for row, own in rows.items()},
        signatures={name: column.signature for name, column in rows["system"].items()},
        leads=leads,
        likelihood=network.likelihood,
        diagnosis=network.diagnosis,
        samples=_samples(trial.cases, answers),
        verdicts=floor_verdicts(leads, len(trial.cases), headline) + network.verdicts + trial.notes(),
    )


def _samples(cases: Sequence[Dialogue], answers: Answers) -> list[Sample]:
    return [
        Sample([turn.text for turn in case.turns], case.references[0], list(answer))
        for case, answer in list(zip(cases, answers, strict=True))[:: max(len(cases) // _SAMPLES, 1)][:_SAMPLES]
    ]


def _floors(cases: Sequence[Dialogue], answers: Answers, known: Sequence[Dialogue], n: int) -> dict[str, Answers]:
    """Without training data, the fixed replies are picked from the references themselves, which favours them."""
    known_replies = list(reply_texts(known))
    fixed = baselines.fixed(known_replies or [reference for case in cases for reference in case.references], n)
    rivals = {
        "fixed": [fixed] * len(cases),
        "parrot": baselines.parrot(cases, n),
        "swapped": baselines.swapped(answers),
    }
    return rivals | ({"lookup": baselines.lookup(known, cases, n)} if known else {})
