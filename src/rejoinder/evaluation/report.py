"""What `evaluate` finds, and what it means in plain words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.evaluation.bootstrap import Estimate
from rejoinder.evaluation.coverage import Coverage
from rejoinder.evaluation.document import column_label, with_margin
from rejoinder.evaluation.keystrokes import Keystrokes
from rejoinder.evaluation.metrics import MIN_CONTEXTS, Answers
from rejoinder.evaluation.protocols.scorer import EvalProtocol
from rejoinder.store.config import Diagnosis

if TYPE_CHECKING:
    from rejoinder.evaluation.likelihood import Likelihood


@dataclass(frozen=True)
class Scores:
    """One system's figures under the default protocol. All but the last two are out of 100."""

    match: Estimate
    specific: Estimate  # match, less that of the same replies in other conversations
    sameness: Estimate
    distinct_1: Estimate
    distinct_2: Estimate
    words: Estimate  # per reply
    replies: float  # per context

    def __getitem__(self, column: str) -> Estimate:
        """A figure by its name, as under the papers' protocols."""
        return vars(self)[column]


@dataclass(frozen=True)
class Sample:
    context: list[str]
    reference: str
    replies: list[str]


@dataclass(frozen=True)
class Report:
    protocol: str
    contexts: int
    scores: dict[str, Scores | dict[str, Estimate]]  # "system", then each baseline. A paper's protocol gives dicts
    signatures: dict[str, str]  # how each column was computed
    leads: dict[str, Estimate]  # the system's lead over each baseline, in match or in the paper's headline figure
    coverage: list[Coverage]  # empty unless a calibrated model was scored under the default protocol
    keystrokes: Keystrokes | None  # None if no reply was typed
    likelihood: "Likelihood | None"  # None without a network
    diagnosis: Diagnosis | None
    samples: list[Sample]
    verdicts: list[str]


def spaced_samples(cases: Sequence[Dialogue], answers: Answers, count: int) -> list[Sample]:
    """Evenly spaced cases with their answers."""
    step = max(len(cases) // count, 1)
    return [
        Sample([turn.text for turn in cases[index].turns], cases[index].references[0], list(answers[index]))
        for index in range(0, len(cases), step)[:count]
    ]


def baseline_verdicts(protocol: EvalProtocol, leads: Mapping[str, Estimate], contexts: int) -> list[str]:
    if contexts < MIN_CONTEXTS:
        return [f"Too few contexts ({contexts}) to say whether it beats the baselines: that takes {MIN_CONTEXTS}."]
    return [
        _verdict(leads[baseline.name], baseline.description, protocol.headline, protocol.decimals)
        for baseline in protocol.baselines
        if baseline.name in leads
    ]


def typing_verdicts(keystrokes: Keystrokes | None) -> list[str]:
    if keystrokes is None or keystrokes.lead is None:
        return []
    if keystrokes.replies < MIN_CONTEXTS:
        return [
            f"Too few replies were typed ({keystrokes.replies}) to say whether its completions beat lookup: "
            f"that takes {MIN_CONTEXTS}. See --typed."
        ]
    rival = "completing from the phrases of training replies"
    return [_verdict(keystrokes.lead, rival, "keystrokes saved", decimals=1)]


def _verdict(lead: Estimate, rival: str, column: str, decimals: int) -> str:
    if lead.low > 0:
        outcome = "beats"
    elif lead.high < 0:
        outcome = "is worse than"
    else:
        outcome = "cannot be told apart from"
    return f"It {outcome} {rival} ({column_label(column)} {with_margin(lead, signed=True, decimals=decimals)})."
