"""What can be asked of a `Responder`, the candidates that it weighs, and what it gives back."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

from rejoinder.dialogues.acts import ACTS, act_code
from rejoinder.dialogues.dialogue import tidy
from rejoinder.errors import RejoinderError
from rejoinder.model.constants import NO_CODE
from rejoinder.readers.macros import Macro

if TYPE_CHECKING:
    from rejoinder.suggest.approved import Approved


# The candidate replies to one conversation, with the model's view of each.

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


# What can be asked of a `Responder`, and what it gives back.

MAX_REPLIES = 32
MAX_OTHERS = 64
LONGEST = 10_000  # characters of a prefix or a listed reply

CRISIS = "this may be about self-harm or an emergency, so a person should answer"
TOO_LONG = "this is too long to check for self-harm or an emergency, so a person should answer"
UNFAMILIAR = "this is unlike the conversations that the model learned from"
UNSURE = "the model is too unsure what to say"
WITHHELD = "every reply had a blocked or offensive word"
CHEERFUL = "every reply was too cheerful for bad news"
GENDERED = "every reply guessed at somebody's gender"
NO_NETWORK = "this method needs a network, and this model is the memory alone"
NO_REPLY = "the model wrote no usable reply"


@dataclass(frozen=True)
class Suggestion:
    text: str
    score: float  # higher is better; comparable within one answer
    act: str | None = None  # what it does, such as "decline". None on a model whose codes have no names
    saved: bool = False  # it is one of the team's macros or approved replies


class Answer(list[Suggestion]):
    """Suggestions, best first. If there are none, `reason` says why."""

    def __init__(
        self,
        suggestions: Iterable[Suggestion] = (),
        confidence: float | None = None,
        reason: str | None = None,
        kinds: Iterable[Kind] = (),
    ) -> None:
        super().__init__(suggestions)
        # With acts, the chance that the best of them can be sent. Otherwise its expected overlap with the true reply.
        self.confidence = confidence
        self.reason = reason
        self.kinds = list(kinds)  # of reply that the model thinks likely

    def as_dict(self) -> dict[str, Any]:
        """For JSON."""
        replies, kinds = list(map(asdict, self)), list(map(asdict, self.kinds))
        return {"replies": replies, "confidence": self.confidence, "reason": self.reason, "kinds": kinds}

    @classmethod
    def silent(cls, reason: str) -> "Answer":
        """Only a silence that `always` would lift has a confidence."""
        return cls(confidence=0.0 if reason == UNFAMILIAR else None, reason=reason)


@dataclass
class Request:
    n: int = 3
    seed: int = 0
    method: str = "default"
    always: bool = False  # answer however unsure
    prefix: str = ""  # what the agent has begun to type
    others: Sequence[str] = ()  # replies not to suggest again
    like: str = ""  # a reply to suggest more of the kind of
    act: str | None = None  # the only kind of reply to suggest, such as "decline"
    approved: "Sequence[str | Macro] | Approved | None" = None  # the only replies to suggest, in place of its own list
    memory_alone: bool = False  # a model with a memory answers without its network, which is much faster

    def __post_init__(self) -> None:
        if not isinstance(self.n, int) or not 1 <= self.n <= MAX_REPLIES:
            raise RejoinderError(f"n must be a whole number from 1 to {MAX_REPLIES}.")
        if not all(isinstance(text, str) and len(text) <= LONGEST for text in (self.prefix, self.like)):
            raise RejoinderError(f"A prefix or an example must be a text of at most {LONGEST:,} characters.")
        self.others, self.like = as_texts(self.others, "others"), tidy(self.like)
        self.prefix = tidy(self.prefix) and tidy(self.prefix + "x")[:-1]  # a space at its end says that a word is over
        if len(self.others) > MAX_OTHERS:
            raise RejoinderError(f"At most {MAX_OTHERS} replies can be ruled out.")
        if self.act is not None:
            self.act = ACTS[act_code(str(self.act))]
        if self.prefix and self.like:
            raise RejoinderError("Give either a prefix or a reply to be like.")

    @property
    def reply(self) -> tuple[str, str]:
        """The agent's own text, and its last word apart if that may be unfinished."""
        typed = whole_words(self.prefix)
        return self.like or typed, self.prefix[len(typed) :]

    @property
    def forces_answer(self) -> bool:
        """An agent who types, or points at a reply, wants an answer."""
        return bool(self.always or self.prefix or self.like)

    @property
    def is_plain(self) -> bool:
        return not (self.prefix or self.like or self.others or self.act)


def texts_of(answers: Iterable[Answer]) -> list[list[str]]:
    return [[suggestion.text for suggestion in answer] for answer in answers]


def as_texts(given: Iterable[str], name: str) -> list[str]:
    texts = [given] if isinstance(given, str) else list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(text, str) and len(text) <= LONGEST for text in texts):
        raise RejoinderError(f"`{name}` must be a list of texts, each of at most {LONGEST:,} characters.")
    return list(dict.fromkeys(filter(None, map(tidy, texts))))


def whole_words(prefix: str) -> str:
    """Up to the last word, which may be unfinished unless punctuation has closed it."""
    if prefix.endswith((",", ";", "!", "?")):
        return prefix
    return prefix[: len(prefix) - len(re.split(r"\s", prefix)[-1])]
