"""`compare`: two systems on the same contexts, with a paired bootstrap."""

from collections.abc import Sequence
from dataclasses import dataclass

from rejoinder.arguments import PathLike, as_names, as_paths
from rejoinder.errors import RejoinderError
from rejoinder.evaluation.bootstrap import Estimate, paired
from rejoinder.evaluation.eval_set import DEFAULT_LIMIT, EvalSet, EvaluatedSystem
from rejoinder.evaluation.judges import load_judge
from rejoinder.evaluation.protocols.common import MetricOptions
from rejoinder.evaluation.protocols.scorer import DAI, Scorer, protocol_named


@dataclass(frozen=True)
class ComparedFigure:
    first: float
    second: float
    lead: Estimate  # of the first system over the second
    p: float  # two-sided, and not corrected for the number of figures
    signature: str


@dataclass(frozen=True)
class SystemComparison:
    contexts: int
    figures: dict[str, ComparedFigure]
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
) -> SystemComparison:
    """Test whether one system beats another. Each is a model folder or a file of replies.

    The other arguments are those of `evaluate`.
    """
    eval_protocol = protocol_named(protocol)
    options = MetricOptions(smoothing, bleu_order, str(vectors))
    judges = [load_judge(name) for name in as_names(judge)]
    systems = [EvaluatedSystem.at(path) for path in as_paths([first, second])]
    eval_set = EvalSet.set_up(as_paths(data), systems, as_paths(train), as_names(reply_as), eval_protocol, limit)
    first_answers, second_answers = (eval_set.answers(system, None, seed, "default", quiet) for system in systems)
    if eval_protocol is DAI:  # which scores the best of a context's replies
        fewer, more = sorted(max(map(len, answers)) for answers in (first_answers, second_answers))
        if fewer != more:
            raise RejoinderError(f"One system gives {fewer} replies a context and the other {more}: that is unfair.")

    scorer = Scorer(eval_protocol, eval_set.cases, eval_set.known, options, judges)
    rows = scorer.score({"first": first_answers, "second": second_answers})
    figures = {}
    for name, column in rows["first"].items():
        other = rows["second"][name]
        difference = paired(column.measure, other.measure)
        figures[name] = ComparedFigure(
            first=column.measure.value,
            second=other.measure.value,
            lead=difference.lead,
            p=difference.p,
            signature=column.signature,
        )
    return SystemComparison(len(eval_set.cases), figures, eval_set.notes())
