"""Whether a conversation is like those that a model learned, by its words and by its subject."""

import math
import random
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np

from rejoinder.dialogues.customers import FOR_A_TERM, Customers
from rejoinder.dialogues.dialogue import USER, Dialogue, Turn
from rejoinder.privacy.lexicon import units
from rejoinder.suggest.sentence_encoder import MAX_CHARACTERS, Encoder, unit
from rejoinder.text.small_talk import SMALL_TALK, substance

# How far a conversation is from those that a model learned, by the words that it has not met.

_STRANGE_RATE = 0.45  # of unknown words in a turn about something else
_EARLIER_TURNS, _EARLIER_WEIGHT, _EARLIER_LIMIT = 2, 0.25, 8.0


def unknown_words(text: str, known: Collection[str]) -> list[bool]:
    return [unit not in known for unit in units(text) if not unit.isdecimal()]


def ood_score(turns: Sequence[Turn], known: Collection[str], unknown_rate: float) -> float:
    """The log-odds that the last turn is about something else. Familiar turns before it excuse an odd word or two."""
    strange_rate = max(_STRANGE_RATE, (1 + unknown_rate) / 3)
    evidence = {True: math.log(strange_rate / unknown_rate), False: math.log((1 - strange_rate) / (1 - unknown_rate))}
    *earlier, last = (
        sum(evidence[unknown] for unknown in unknown_words(turn.text, known)) for turn in turns[-1 - _EARLIER_TURNS :]
    )
    return last + _EARLIER_WEIGHT * min(max(sum(earlier), -_EARLIER_LIMIT), _EARLIER_LIMIT)


# What a team's customers write about, so that a request about something else gets no suggestion.

# Model-written requests from all walks of life. A message is suspect when it is nearer to one than to the log.
OTHER_SUBJECTS = (
    "I'd like to make a restaurant reservation.", "Where can I get something to eat nearby?",
    "Give me a recipe for dinner.", "I want to order food and drinks.", "What is the weather forecast?",
    "Is it going to be hot or rainy today?", "Book me a hotel.", "Find me cheap plane tickets.", "Call me a cab.",
    "When is the next train or bus?", "How do I get to the station from here?", "Where should I travel on vacation?",
    "I need a visa to go abroad.", "My vehicle needs a mechanic.", "Where can I hire a car?",
    "I feel ill and have a fever.", "Which medicine should I take?", "I need to see a dentist.",
    "What is a healthy diet and workout?", "I'd like an appointment at the salon.", "My pet needs a vet.",
    "How do I train a puppy?", "How do I get my baby to sleep?", "My girlfriend and I had an argument.",
    "Help me plan a wedding or party.", "Suggest a present for a friend.", "I want to apply for a mortgage or loan.",
    "What is my bank balance?", "Which stocks should I invest in?", "How do I file my tax return?",
    "I want a quote for insurance.", "I need legal advice.", "I'm looking for a flat to rent.",
    "I need a plumber or electrician.", "How do I look after my garden?", "How do I get a stain out of a shirt?",
    "How do I prepare for a job interview?", "Which university course should I study?", "Write an essay for school.",
    "Tell me a story.", "Say something funny.", "Play some music.", "What should I watch on TV?", "Recommend a novel.",
    "Get me tickets for a concert.", "What was the football score?", "Who is that famous actor?",
    "What is in the news today?", "Who will win the election?", "Which is the largest country in the world?",
    "How tall is the highest mountain?", "Who was the first Roman emperor?", "Who invented the telephone?",
    "How big is the sun?", "Why is the sky blue?", "What do elephants eat?", "Solve this equation.",
    "What is the square root of 144?", "Convert miles to kilometres.", "Translate this sentence into German.",
    "Write a Python function that sorts a list.", "What is the meaning of life?", "What is my horoscope?",
    "What time is it in Tokyo?", "Remind me to call my sister.", "Put a meeting in my calendar.",
    "Where is the parcel that I ordered?", "Do you have these shoes in my size?", "My washing machine is broken.",
    "My printer does not print.", "I want a new mobile phone contract.", "My electricity bill is too high.",
    "How do I beat this level in the video game?",
    "Is there a table free for dinner tonight?",
)  # fmt: skip

_TRAIN_CHARACTERS, _VALID_CHARACTERS = 250_000, 60_000  # that are encoded, which bounds the time
_OVERHEAD = 30  # a text takes as long as so many more characters
_MAX_CUSTOMERS, _MAX_TURNS = 1000, 12
_TURNS_A_CENTRE = 8
_ROUNDS = 8
_MIN_CENTRES = 10  # a log with fewer says too little about what its team does not do
_COVERED = 0.6  # the cosine with a centre from which another subject is the team's own
_SAME_CENTRE = 0.9
_CONTRAST = 0.75
_SILENCED = 0.01  # of validation messages, at most
_HIGHEST_BAR = 0.1
_LEEWAY = 0.1  # for a message that follows a familiar one


@dataclass(frozen=True, eq=False)
class Topics:
    centres: np.ndarray  # each the mean of at least FOR_A_TERM customers' messages, or an example of small talk
    others: np.ndarray  # those of OTHER_SUBJECTS that the log does not cover
    bar: float  # the least familiarity that is answered

    @classmethod
    def fit(
        cls, train: Sequence[Dialogue], valid: Sequence[Dialogue], encoder: Encoder, customers: Customers | None = None
    ) -> Self:
        """From scrubbed conversations. `customers` are those of `train`, where more is known than its ids tell."""
        writers, texts = _sample(train, customers or Customers(train), _TRAIN_CHARACTERS)
        learned = _shared_centres(encoder(texts), np.array(writers))
        centres = np.vstack([learned, encoder(SMALL_TALK)])
        others = encoder(OTHER_SUBJECTS)
        others = others[_nearest(others, learned) < _COVERED]
        if len(learned) < _MIN_CENTRES:
            return cls(centres, others, -np.inf)
        _, held_out = _sample(valid, Customers(valid), _VALID_CHARACTERS)
        scores = cls(centres, others, -np.inf).familiarity(encoder(held_out))
        bar = np.quantile(scores, _SILENCED, method="lower") if held_out else 0.0
        return cls(centres, others, min(float(bar), _HIGHEST_BAR))

    def including(self, later: "Topics") -> "Topics":
        """With the subjects of a further log. Those only make messages more familiar, so the bar can stay."""
        added = later.centres[_nearest(later.centres, self.centres) < _SAME_CENTRE]
        others = self.others[_nearest(self.others, added) < _COVERED]
        return Topics(np.vstack([self.centres, added]), others, self.bar)

    def arrays(self) -> dict[str, np.ndarray]:
        return {"centres": self.centres, "others": self.others, "bar": np.array([self.bar])}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(arrays["centres"], arrays["others"], float(arrays["bar"][0]))

    def familiarity(self, vectors: np.ndarray) -> np.ndarray:
        return _nearest(vectors, self.centres) - _CONTRAST * _nearest(vectors, self.others)

    def is_familiar(self, turns: Sequence[Turn], encoder: Encoder) -> bool:
        """Whether the last turn may be answered. The turns should have their rare words, which tell the most."""
        if not turns or turns[-1].speaker != USER or not (message := substance(turns[-1].text)):
            return True
        score = self.familiarity(encoder([message]))[0]
        if score >= self.bar or score < self.bar - _LEEWAY:
            return bool(score >= self.bar)
        earlier = list(_messages(turns[-_MAX_TURNS:-1]))
        return bool((self.familiarity(encoder(earlier)) >= self.bar).any())


def _nearest(vectors: np.ndarray, among: np.ndarray) -> np.ndarray:
    return (vectors @ among.T).max(axis=1, initial=0.0)


def _messages(turns: Sequence[Turn]) -> Iterator[str]:
    return filter(None, (substance(turn.text) for turn in turns if turn.speaker == USER))


def _sample(dialogues: Sequence[Dialogue], customers: Customers, characters: int) -> tuple[list[int], list[str]]:
    """Messages and their writers: first every customer's opening one, then their second, while the budget lasts."""
    groups = customers.groups if dialogues else []
    found = []
    for writer, group in enumerate(random.Random(0).sample(groups, min(len(groups), _MAX_CUSTOMERS))):
        messages = (message for index in group for message in _messages(dialogues[index].turns))
        found += [(depth, writer, text) for depth, text in enumerate(islice(messages, _MAX_TURNS))]
    writers, texts = [], []
    for _, writer, text in sorted(found):
        characters -= min(len(text), MAX_CHARACTERS) + _OVERHEAD
        if characters < 0:
            break
        writers.append(writer)
        texts.append(text)
    return writers, texts


def _shared_centres(vectors: np.ndarray, writers: np.ndarray) -> np.ndarray:
    """Spherical k-means. A cluster is kept if enough customers are in it, and each of them weighs the same."""
    count = len(vectors) // _TURNS_A_CENTRE
    if not count:
        return vectors[:0]
    centres = vectors[np.random.default_rng(0).choice(len(vectors), count, replace=False)]
    for _ in range(_ROUNDS):
        labels = (vectors @ centres.T).argmax(axis=1)
        centres = unit(np.array([vectors[labels == label].sum(axis=0) for label in np.unique(labels)]))
    shared = []
    for label in np.unique(labels):
        members, whose = vectors[labels == label], writers[labels == label]
        if len(people := np.unique(whose)) >= FOR_A_TERM:
            shared.append(np.mean([members[whose == person].mean(axis=0) for person in people], axis=0))
    return unit(np.array(shared)) if shared else vectors[:0]
