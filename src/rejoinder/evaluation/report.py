"""What `evaluate` finds, and what it means in plain words."""

from dataclasses import dataclass

from rejoinder.evaluation.likelihood import Likelihood
from rejoinder.evaluation.metrics import Estimate, Scores

_FLOOR_NAMES = {
    "fixed": "giving the same fixed replies every time",
    "parrot": "repeating the last turns",
    "swapped": "its own replies given to other conversations",
    "lookup": "looking up similar training conversations",
}
_FEWEST_CONTEXTS = 30  # for a verdict
_IN_USE = 0.1  # nats per reply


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
    likelihood: Likelihood | None
    samples: list[Sample]
    verdicts: list[str]


def floor_verdicts(leads: dict[str, Estimate], contexts: int) -> list[str]:
    if contexts < _FEWEST_CONTEXTS:
        return [f"Too few contexts ({contexts}) to say whether it beats the floors: that takes {_FEWEST_CONTEXTS}."]
    verdicts = []
    for floor, lead in leads.items():
        outcome = "beats" if lead.low > 0 else "is worse than" if lead.high < 0 else "cannot be told apart from"
        verdicts.append(f"It {outcome} {_FLOOR_NAMES[floor]} (match {lead.value:+.1f} ± {lead.high - lead.value:.1f}).")
    return verdicts


def latent_verdicts(likelihood: Likelihood) -> list[str]:
    verdicts = []
    if (information := likelihood.code_information) is not None:
        verdicts.append(
            f"The codes are {'in use' if information >= _IN_USE else 'not in use'}: a reply reveals {information:.2f} "
            f"nats about its code, and replies spread over about {likelihood.effective_codes:.0f} codes."
        )
    if (kl := likelihood.kl) is not None:
        verdicts.append(
            f"The Gaussian latent is {'in use' if kl >= _IN_USE else 'not in use'}: its KL is {kl:.2f} nats."
        )
    return verdicts or ["The model has no latent."]
