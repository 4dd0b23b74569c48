"""What `evaluate` finds, and what it means in plain words."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from rejoinder.evaluation.coverage import Coverage
from rejoinder.evaluation.keystrokes import Keystrokes
from rejoinder.evaluation.metrics import MIN_CONTEXTS, Estimate, Scores
from rejoinder.store.config import Diagnosis

if TYPE_CHECKING:
    from rejoinder.evaluation.likelihood import Likelihood

_FLOOR_NAMES = {
    "fixed": "giving the same fixed replies every time",
    "parrot": "repeating the last turns",
    "swapped": "its own replies given to other conversations",
    "lookup": "looking up similar training conversations",
    "random": "replies drawn at random",
    "echo": "repeating the last turn",
}
_OUT_OF_100 = ("match", "keystrokes saved")


@dataclass(frozen=True)
class Sample:
    context: list[str]
    reference: str
    replies: list[str]


@dataclass(frozen=True)
class Report:
    contexts: int
    scores: dict[str, Scores]  # "system", then each floor
    leads: dict[str, Estimate]  # the system's match minus each floor's, paired by context
    coverage: list[Coverage]  # always, as it is set to keep quiet, and quieter still
    keystrokes: Keystrokes | None  # None for a file of replies, or if none was typed
    likelihood: "Likelihood | None"  # None without a network
    diagnosis: Diagnosis | None
    samples: list[Sample]
    verdicts: list[str]


@dataclass(frozen=True)
class PaperReport:
    protocol: str
    contexts: int
    scores: dict[str, dict[str, Estimate]]  # "system", the chance rows and "truth", each with every column
    signatures: dict[str, str]  # how each column was computed
    leads: dict[str, Estimate]  # in the paper's headline figure, over each chance row, paired by context
    likelihood: "Likelihood | None"
    diagnosis: Diagnosis | None
    samples: list[Sample]
    verdicts: list[str]


def floor_verdicts(leads: dict[str, Estimate], contexts: int, column: str) -> list[str]:
    if contexts < MIN_CONTEXTS:
        return [f"Too few contexts ({contexts}) to say whether it beats the floors: that takes {MIN_CONTEXTS}."]
    return [_verdict(lead, _FLOOR_NAMES[floor], column) for floor, lead in leads.items()]


def typing_verdicts(keystrokes: Keystrokes | None) -> list[str]:
    if keystrokes is None or keystrokes.lead is None:
        return []
    if keystrokes.replies < MIN_CONTEXTS:
        return [
            f"Too few replies were typed ({keystrokes.replies}) to say whether its completions beat lookup: "
            f"that takes {MIN_CONTEXTS}. See --typed."
        ]
    return [_verdict(keystrokes.lead, "completing from the phrases of training replies", "keystrokes saved")]


def _verdict(lead: Estimate, floor: str, column: str) -> str:
    outcome = "beats" if lead.low > 0 else "is worse than" if lead.high < 0 else "cannot be told apart from"
    digits = 1 if column in _OUT_OF_100 else 3
    amount = f"{column.replace('_', '-')} {lead.value:+.{digits}f} ± {(lead.high - lead.low) / 2:.{digits}f}"
    return f"It {outcome} {floor} ({amount})."
