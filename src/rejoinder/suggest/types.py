"""The values that pass through a `Responder`, in order: a request, a pool of candidates, and an answer."""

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

MAX_REPLIES = 32
MAX_OTHERS = 64
LONGEST = 10_000  # characters of a prefix or a listed reply

# An intent at least this likely gets a candidate, and is shown before a second wording of another intent.
NOTABLE_PROBABILITY = 0.02
_MIN_LOG_PROB = -700  # the exponential of a much lower one is 0 in fp64

# The reasons for an empty answer.
CRISIS = "this may be about self-harm or an emergency, so a person should answer"
TOO_LONG = "this is too long to check for self-harm or an emergency, so a person should answer"
UNFAMILIAR = "this is unlike the conversations that the model learned from"
UNSURE = "the model is too unsure what to say"
WITHHELD = "every reply had a blocked or offensive word"
CHEERFUL = "every reply was too cheerful for bad news"
GENDERED = "every reply guessed at somebody's gender"
NO_NETWORK = "this method needs a network, and this model is the memory alone"
NO_REPLY = "the model wrote no usable reply"


@dataclass
class Request:
    """The options of `Responder.suggest`, which describes each. They are checked and tidied on creation."""

    n: int = 3
    seed: int = 0
    method: str = "default"
    always: bool = False
    prefix: str = ""
    others: Sequence[str] = ()
    like: str = ""
    act: str | None = None
    approved: "Sequence[str | Macro] | Approved | None" = None
    memory_alone: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.n, int) or not 1 <= self.n <= MAX_REPLIES:
            raise RejoinderError(f"n must be a whole number from 1 to {MAX_REPLIES}.")
        if not (_is_short_text(self.prefix) and _is_short_text(self.like)):
            raise RejoinderError(f"A prefix or an example must be a text of at most {LONGEST:,} characters.")
        self.others = as_texts(self.others, "others")
        self.like = tidy(self.like)
        self.prefix = _tidy_prefix(self.prefix)
        if len(self.others) > MAX_OTHERS:
            raise RejoinderError(f"At most {MAX_OTHERS} replies can be ruled out.")
        if self.act is not None:
            self.act = ACTS[act_code(str(self.act))]
        if self.prefix and self.like:
            raise RejoinderError("Give either a prefix or a reply to be like.")

    @property
    def typed_words(self) -> str:
        """The prefix up to its last word, which may be unfinished unless punctuation has closed it."""
        if self.prefix.endswith((",", ";", "!", "?")):
            return self.prefix
        return self.prefix.removesuffix(re.split(r"\s", self.prefix)[-1])

    @property
    def unfinished_word(self) -> str:
        """The rest of the prefix after `typed_words`."""
        return self.prefix.removeprefix(self.typed_words)

    @property
    def forces_answer(self) -> bool:
        """An agent who types, or points at a reply, wants an answer however unsure the model is."""
        return bool(self.always or self.prefix or self.like)

    @property
    def is_plain(self) -> bool:
        """Whether it leaves the model free to suggest any reply."""
        return not (self.prefix or self.like or self.others or self.act)


@dataclass(frozen=True)
class Candidate:
    """A reply that may be suggested, with the network's scores for it if the network wrote it."""

    text: str
    log_prob: float = 0.0
    tokens: int = 0
    fit: float = 0.0  # the contrastive score, or on a model with acts the logit of being sendable
    code: int = NO_CODE
    reads_as: tuple[float, ...] = ()  # the probability of each act by its words alone, whichever act wrote it
    is_cut_off: bool = False  # the network was stopped before it ended the reply


@dataclass
class Pool:
    """The network's candidates for one conversation, and its prior over their codes."""

    candidates: list[Candidate] = field(default_factory=list)
    code_prior: list[float] = field(default_factory=list)
    intents: list[int] = field(default_factory=list)  # each code's intent, where codes have them
    acts: tuple[str, ...] = ()  # each code's name, where codes are acts

    def act_of(self, candidate: Candidate) -> str | None:
        return self.acts[candidate.code] if self.acts and candidate.code != NO_CODE else None

    def mix_in(self, guesses: Mapping[str, float]) -> None:
        """Give texts these further probabilities, and scale the model's own down to make room."""
        if not guesses:
            return
        own_weight = 1 - sum(guesses.values())
        for index, candidate in enumerate(self.candidates):
            own = math.exp(max(candidate.log_prob, _MIN_LOG_PROB))
            mixed = own_weight * own + guesses.get(candidate.text, 0.0)
            self.candidates[index] = replace(candidate, log_prob=math.log(mixed))

    def intent_prior(self) -> defaultdict[int, float]:
        """The prior summed over each intent's codes. It is empty where codes have no intents."""
        prior = defaultdict[int, float](float)
        for intent, probability in zip(self.intents, self.code_prior, strict=False):
            prior[intent] += probability
        return prior

    def likely_codes(self, count: int) -> list[int]:
        """The most likely code of each notable intent, and then the most likely of the other codes."""
        possible = [code for code, probability in enumerate(self.code_prior) if probability > 0]
        ranked = sorted(possible, key=lambda code: -self.code_prior[code])
        if not self.intents:
            return ranked[:count]
        intent_prior = self.intent_prior()
        leaders = dict[int, int]()
        for code in ranked:
            if intent_prior[self.intents[code]] >= NOTABLE_PROBABILITY:
                leaders.setdefault(self.intents[code], code)
        rest = [code for code in ranked if code not in leaders.values()]
        return [*leaders.values(), *rest][:count]

    def kinds(self, typed: str = "") -> list["Kind"]:
        """A kind for each code that has a candidate, most likely first. `typed` goes before each example."""
        by_likelihood = sorted(self.candidates, key=lambda candidate: candidate.log_prob)
        examples = {candidate.code: candidate for candidate in by_likelihood if candidate.code != NO_CODE}
        kinds = [Kind(self.code_prior[code], typed + each.text, self.act_of(each)) for code, each in examples.items()]
        return sorted(kinds, key=lambda kind: -kind.probability)


@dataclass(frozen=True)
class Suggestion:
    """One suggested reply."""

    text: str
    score: float  # higher is better; comparable within one answer
    act: str | None = None  # what it does, such as "decline". None on a model whose codes have no names
    saved: bool = False  # it is one of the team's macros or approved replies


@dataclass(frozen=True)
class Kind:
    """A kind of reply that the model thinks likely."""

    probability: float  # that the true reply is of this kind
    example: str  # the most likely candidate of this kind
    act: str | None = None


class Answer(list[Suggestion]):
    """Suggestions, best first. If there are none, `reason` says why.

    On a model with acts, `confidence` is the probability that the best suggestion can be sent. On any other it is the
    expected overlap of the best one with the true reply. `kinds` lists the likely kinds of reply.
    """

    def __init__(
        self,
        suggestions: Iterable[Suggestion] = (),
        confidence: float | None = None,
        reason: str | None = None,
        kinds: Iterable[Kind] = (),
    ) -> None:
        super().__init__(suggestions)
        self.confidence = confidence
        self.reason = reason
        self.kinds = list(kinds)

    @classmethod
    def silent(cls, reason: str) -> "Answer":
        """An empty answer. It has a confidence only if `always` would lift the silence."""
        return cls(confidence=0.0 if reason == UNFAMILIAR else None, reason=reason)

    def as_dict(self) -> dict[str, Any]:
        """The answer in plain values, ready for JSON."""
        return {
            "replies": [asdict(suggestion) for suggestion in self],
            "confidence": self.confidence,
            "reason": self.reason,
            "kinds": [asdict(kind) for kind in self.kinds],
        }


def texts_of(answers: Iterable[Answer]) -> list[list[str]]:
    return [[suggestion.text for suggestion in answer] for answer in answers]


def as_texts(given: Iterable[str], name: str) -> list[str]:
    """A caller's text or texts, tidied, without empty ones and repeats. `name` names the argument in an error."""
    is_several = isinstance(given, Iterable) and not isinstance(given, str)
    texts: list[Any] = list(given) if is_several else [given]
    if not all(map(_is_short_text, texts)):
        raise RejoinderError(f"`{name}` must be a list of texts, each of at most {LONGEST:,} characters.")
    return list(dict.fromkeys(text for text in map(tidy, texts) if text))


def _is_short_text(value: object) -> bool:
    return isinstance(value, str) and len(value) <= LONGEST


def _tidy_prefix(prefix: str) -> str:
    """A space at its end is kept, since it says that the last word is finished."""
    if not tidy(prefix):
        return ""
    return tidy(prefix + "x")[:-1]
