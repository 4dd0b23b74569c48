"""`compare`: two systems on the same contexts, with a paired bootstrap."""

from collections.abc import Sequence
from dataclasses import dataclass

from rejoinder.arguments import PathLike, as_names, as_paths
from rejoinder.errors import RejoinderError
from rejoinder.evaluation.bootstrap import paired
from rejoinder.evaluation.evaluate import DEFAULT_LIMIT
from rejoinder.evaluation.judges import load_judge
from rejoinder.evaluation.metrics import Estimate
from rejoinder.evaluation.protocols.common import MetricOptions
from rejoinder.evaluation.protocols.scorer import Scorer
from rejoinder.evaluation.trial import EvalSet, EvaluatedSystem


@dataclass(frozen=True)
class Compared:
    first: float
    second: float
    lead: Estimate  # of the first
    p: float  # two-sided, and not corrected for the number of figures
    signature: str


@dataclass(frozen=True)
class Comparison:
    contexts: int
    figures: dict[str, Compared]
    notes: list[str]


def compare(
    data: PathLike | Sequence[PathLike],
    first: PathLike,
    second: PathLike,
    *,
    train: PathLike | Sequence[PathLike] | None = None,
    reply_as: str | Sequence[str] = (),
    limit: int = DEFAULT_LIMIT,
    seed: int = 0,
    quiet: bool = False,
    protocol: str = "default",
    judge: PathLike | Sequence[PathLike] = (),
    vectors: PathLike = MetricOptions.vectors,
    smoothing: str = MetricOptions.smoothing,
    bleu_order: int = MetricOptions.bleu_order,
) -> Comparison:
    """Each system is a model folder or a file of replies. The other arguments are those of `evaluate`."""
    choices, judges = MetricOptions(smoothing, bleu_order, str(vectors)), [load_judge(name) for name in as_names(judge)]
    contestants = [EvaluatedSystem.at(path) for path in as_paths([first, second])]
    trial = EvalSet.set_up(as_paths(data), contestants, as_paths(train), as_names(reply_as), protocol, limit)
    answers = {str(index): trial.answers(each, None, seed, "default", quiet) for index, each in enumerate(contestants)}
    if protocol == "dai" and len(counts := {max(map(len, each)) for each in answers.values()}) > 1:
        raise RejoinderError(
            f"One system gives {min(counts)} replies a context and the other {max(counts)}: that is unfair."
        )
    ours, theirs = Scorer(protocol, trial.cases, trial.known, choices, judges).score(answers).values()
    figures = {}
    for name, (measure, signature) in ours.items():
        difference = paired(measure, theirs[name].measure)
        figures[name] = Compared(measure.value, theirs[name].measure.value, difference.lead, difference.p, signature)
    return Comparison(len(trial.cases), figures, trial.notes())
