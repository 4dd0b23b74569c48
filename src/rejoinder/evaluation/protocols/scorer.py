"""The three protocols, and scoring several systems' answers to the same cases under one of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.errors import RejoinderError
from rejoinder.evaluation.baselines import CHANCE_BASELINES, EVERYDAY_BASELINES, Baseline
from rejoinder.evaluation.bootstrap import Measure
from rejoinder.evaluation.cases import conversation_numbers
from rejoinder.evaluation.judges import Judge
from rejoinder.evaluation.metrics import Answers
from rejoinder.evaluation.protocols.common import Column, Columns, MetricOptions, with_signature
from rejoinder.evaluation.protocols.dai import score_dai
from rejoinder.evaluation.protocols.default import score_default
from rejoinder.evaluation.protocols.sun import score_sun


@dataclass(frozen=True)
class EvalProtocol:
    name: str
    replies: int  # per context
    headline: str  # the column in which a system is compared with the baselines
    decimals: int  # of a lead in that column
    baselines: tuple[Baseline, ...]
    # Takes the systems' answers, the cases, the training data and the options, and gives each system's columns.
    score: Callable[[Mapping[str, Answers], Sequence[Dialogue], Sequence[Dialogue], MetricOptions], dict[str, Columns]]
    # A paper scores a network's raw output, also on conversations that it was trained on.
    is_from_paper: bool = True


DEFAULT = EvalProtocol(
    name="default",
    replies=3,
    headline="match",
    decimals=1,
    baselines=EVERYDAY_BASELINES,
    score=score_default,
    is_from_paper=False,
)
DAI = EvalProtocol(name="dai", replies=10, headline="bleu_f1", decimals=3, baselines=CHANCE_BASELINES, score=score_dai)
SUN = EvalProtocol(name="sun", replies=1, headline="bleu_1", decimals=3, baselines=CHANCE_BASELINES, score=score_sun)
_PROTOCOLS = {protocol.name: protocol for protocol in (DEFAULT, DAI, SUN)}


def protocol_named(name: str) -> EvalProtocol:
    if name not in _PROTOCOLS:
        raise RejoinderError(f"There is no protocol {name!r}. Choose from {', '.join(_PROTOCOLS)}.")
    return _PROTOCOLS[name]


@dataclass(frozen=True)
class Scorer:
    """Gives the figures of `evaluate`, `compare` and `reproduce` alike."""

    protocol: EvalProtocol
    cases: Sequence[Dialogue]
    known: Sequence[Dialogue]  # the training data, if it is at hand
    options: MetricOptions = field(default_factory=MetricOptions)
    judges: Sequence[Judge] = ()

    def score(self, systems: Mapping[str, Answers]) -> dict[str, Columns]:
        """Each system's columns, by its name."""
        rows = self.protocol.score(systems, self.cases, self.known, self.options)
        rows = {name: _by_conversation(columns, self.cases) for name, columns in rows.items()}
        for judge in self.judges:
            for name, answers in systems.items():
                ratings = rate_first_replies(judge, self.cases, answers)
                rows[name] |= rating_columns(ratings, self.cases, judge.signature)
        return rows


def rate_first_replies(judge: Judge, cases: Sequence[Dialogue], answers: Answers) -> dict[str, list[float]]:
    pairs = [
        ([turn.text for turn in case.turns], replies[0] if replies else "")
        for case, replies in zip(cases, answers, strict=True)
    ]
    return judge.rate(pairs)


def rating_columns(ratings: Mapping[str, Sequence[float]], cases: Sequence[Dialogue], signature: str) -> Columns:
    measures = {name: Measure.mean(values) for name, values in ratings.items()}
    return _by_conversation(with_signature(measures, f"{signature}|replies:first"), cases)


def _by_conversation(columns: Columns, cases: Sequence[Dialogue]) -> Columns:
    """The same columns, with intervals that come from resampling whole conversations."""
    conversations = conversation_numbers(cases)
    return {name: Column(column.measure.clustered(conversations), column.signature) for name, column in columns.items()}
