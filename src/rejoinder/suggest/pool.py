"""The candidate replies to one conversation, with the model's view of each."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from rejoinder.model.constants import NO_CODE

NOTABLE_SHARE = 0.02  # an intent at least this likely gets a candidate, and a place before a second wording of another


@dataclass(frozen=True)
class Candidate:
    text: str
    log_prob: float
    tokens: int
    fit: float
    code: int = NO_CODE
    reads_as: tuple[float, ...] = ()  # the chance of each act by its words alone, whichever act wrote it


@dataclass(frozen=True)
class Kind:
    probability: float  # that the true reply is of this kind
    example: str  # the likeliest candidate that is
    act: str | None = None


@dataclass
class Pool:
    candidates: list[Candidate] = field(default_factory=list)
    code_prior: list[float] = field(default_factory=list)
    intents: list[int] = field(default_factory=list)  # of each code
    acts: tuple[str, ...] = ()  # each code's name, where codes are acts

    def act_of(self, candidate: Candidate) -> str | None:
        return self.acts[candidate.code] if self.acts and candidate.code != NO_CODE else None

    def mix_in(self, guesses: Mapping[str, float]) -> None:
        """Give texts these further probabilities, and scale the model's own down to make room."""
        rest = 1 - sum(guesses.values())
        for place, candidate in enumerate(self.candidates if guesses else ()):
            share = rest * math.exp(max(candidate.log_prob, -700)) + guesses.get(candidate.text, 0.0)
            self.candidates[place] = replace(candidate, log_prob=math.log(share))

    def intent_prior(self) -> defaultdict[int, float]:
        """The prior summed over each intent's codes. Empty where codes have no intents."""
        shares = defaultdict[int, float](float)
        for intent, share in zip(self.intents, self.code_prior, strict=False):
            shares[intent] += share
        return shares

    def likely_codes(self, count: int) -> list[int]:
        """The likeliest code of each notable intent, then the likeliest of the rest."""
        prior, intents = self.code_prior, self.intents
        ranked = sorted((code for code, share in enumerate(prior) if share > 0), key=lambda code: -prior[code])
        if not intents:
            return ranked[:count]
        shares = self.intent_prior()
        leaders = {intents[code]: code for code in reversed(ranked) if shares[intents[code]] >= NOTABLE_SHARE}
        return sorted(ranked, key=lambda code: code not in leaders.values())[:count]

    def kinds(self, opening: str = "") -> list[Kind]:
        """The codes that some candidate belongs to, likeliest first."""
        by_likelihood = sorted(self.candidates, key=lambda candidate: candidate.log_prob)
        examples = {candidate.code: candidate for candidate in by_likelihood if candidate.code != NO_CODE}
        kinds = (Kind(self.code_prior[code], opening + each.text, self.act_of(each)) for code, each in examples.items())
        return sorted(kinds, key=lambda kind: -kind.probability)
