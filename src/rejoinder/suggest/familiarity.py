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
from rejoinder.privacy.rules import units
from rejoinder.suggest.sentence_encoder import MAX_CHARACTERS, Encoder, unit
from rejoinder.text.small_talk import SMALL_TALK, substance

# Judging by words
_OFF_TOPIC_UNKNOWN_RATE = 0.45  # the share of unknown words in a turn about something else
_EARLIER_TURNS = 2  # the turns before the last that count too
_EARLIER_WEIGHT = 0.25
_MAX_EARLIER_LOG_ODDS = 8.0

# Judging by subject. The first five bound the time that encoding takes.
_TRAIN_CHARACTERS = 250_000
_VALID_CHARACTERS = 60_000
_OVERHEAD_CHARACTERS = 30  # each text takes as long as this many more characters
_MAX_CUSTOMERS = 1000
_MAX_TURNS = 12
_MESSAGES_PER_CENTRE = 8
_KMEANS_ROUNDS = 8
_MIN_CENTRES = 10  # a log with fewer says too little about what its team does not do
_COVERED_COSINE = 0.6  # another subject is the team's own if it is this near to a centre
_SAME_CENTRE_COSINE = 0.9
_OTHER_SUBJECT_WEIGHT = 0.75
_MAX_SILENCED = 0.01  # the share of validation messages that may fall below the bar
_HIGHEST_BAR = 0.1
_LEEWAY = 0.1  # how far below the bar a message may be if it follows a familiar one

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


def unknown_words(text: str, known: Collection[str]) -> list[bool]:
    """For each word that is not a number, whether it is unknown."""
    return [word not in known for word in units(text) if not word.isdecimal()]


def ood_score(turns: Sequence[Turn], known: Collection[str], unknown_rate: float) -> float:
    """The log-odds that the last turn is about something else. Familiar turns before it excuse an odd word or two.

    `unknown_rate` is the share of unknown words in familiar turns.
    """
    off_topic_rate = max(_OFF_TOPIC_UNKNOWN_RATE, (1 + unknown_rate) / 3)
    if_unknown = math.log(off_topic_rate / unknown_rate)
    if_known = math.log((1 - off_topic_rate) / (1 - unknown_rate))

    def log_odds(turn: Turn) -> float:
        return sum(if_unknown if is_unknown else if_known for is_unknown in unknown_words(turn.text, known))

    earlier = sum(log_odds(turn) for turn in turns[-1 - _EARLIER_TURNS : -1])
    return log_odds(turns[-1]) + _EARLIER_WEIGHT * min(max(earlier, -_MAX_EARLIER_LOG_ODDS), _MAX_EARLIER_LOG_ODDS)


@dataclass(frozen=True, eq=False)
class Topics:
    """What a team's customers write about, so that a request about something else gets no suggestion."""

    centres: np.ndarray  # each is the mean of at least FOR_A_TERM customers' messages, or an example of small talk
    others: np.ndarray  # the vectors of those other subjects that the log does not cover
    bar: float  # the least familiarity that is answered

    @classmethod
    def fit(
        cls, train: Sequence[Dialogue], valid: Sequence[Dialogue], encoder: Encoder, customers: Customers | None = None
    ) -> Self:
        """Learn from scrubbed conversations. `customers` are those of `train`, if more is known than its ids tell."""
        writers, texts = _sample_messages(train, customers or Customers(train), _TRAIN_CHARACTERS)
        learned = _shared_centres(encoder(texts), np.array(writers))
        centres = np.vstack([learned, encoder(SMALL_TALK)])
        others = encoder(OTHER_SUBJECTS)
        others = others[_best_cosines(others, learned) < _COVERED_COSINE]
        without_bar = cls(centres, others, -np.inf)
        if len(learned) < _MIN_CENTRES:
            return without_bar
        _, held_out = _sample_messages(valid, Customers(valid), _VALID_CHARACTERS)
        scores = without_bar.familiarity(encoder(held_out))
        bar = np.quantile(scores, _MAX_SILENCED, method="lower") if held_out else 0.0
        return cls(centres, others, min(float(bar), _HIGHEST_BAR))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(arrays["centres"], arrays["others"], float(arrays["bar"][0]))

    def arrays(self) -> dict[str, np.ndarray]:
        return {"centres": self.centres, "others": self.others, "bar": np.array([self.bar])}

    def including(self, later: "Topics") -> "Topics":
        """Add the subjects of a further log. They only make messages more familiar, so the bar can stay."""
        added = later.centres[_best_cosines(later.centres, self.centres) < _SAME_CENTRE_COSINE]
        others = self.others[_best_cosines(self.others, added) < _COVERED_COSINE]
        return Topics(np.vstack([self.centres, added]), others, self.bar)

    def familiarity(self, vectors: np.ndarray) -> np.ndarray:
        """For each message's vector, how much nearer it is to the log than to another subject."""
        return _best_cosines(vectors, self.centres) - _OTHER_SUBJECT_WEIGHT * _best_cosines(vectors, self.others)

    def is_familiar(self, turns: Sequence[Turn], encoder: Encoder) -> bool:
        """Whether the last turn may be answered. The turns should have their rare words, which tell the most."""
        last = list(_customer_messages(turns[-1:]))
        if not last:
            return True
        score = self.familiarity(encoder(last))[0]
        if score >= self.bar:
            return True
        if score < self.bar - _LEEWAY:
            return False
        earlier = list(_customer_messages(turns[-_MAX_TURNS:-1]))
        return bool((self.familiarity(encoder(earlier)) >= self.bar).any())


def _best_cosines(vectors: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Each vector's cosine with the nearest of `among`, and at least 0."""
    return (vectors @ among.T).max(axis=1, initial=0.0)


def _customer_messages(turns: Sequence[Turn]) -> Iterator[str]:
    """Yield the customer's turns without their small talk, and skip those that have nothing else."""
    for turn in turns:
        message = substance(turn.text) if turn.speaker == USER else ""
        if message:
            yield message


def _sample_messages(
    dialogues: Sequence[Dialogue], customers: Customers, characters: int
) -> tuple[list[int], list[str]]:
    """Writers and their messages: each customer's first message, then their second, while the characters last."""
    groups = customers.groups if dialogues else []
    numbered = []
    for writer, group in enumerate(random.Random(0).sample(groups, min(len(groups), _MAX_CUSTOMERS))):
        messages = (message for index in group for message in _customer_messages(dialogues[index].turns))
        numbered += [(number, writer, text) for number, text in enumerate(islice(messages, _MAX_TURNS))]
    writers = []
    texts = []
    for _, writer, text in sorted(numbered):
        characters -= min(len(text), MAX_CHARACTERS) + _OVERHEAD_CHARACTERS
        if characters < 0:
            break
        writers.append(writer)
        texts.append(text)
    return writers, texts


def _shared_centres(vectors: np.ndarray, writers: np.ndarray) -> np.ndarray:
    """Spherical k-means. A cluster is kept if enough customers are in it, and each of them weighs the same."""
    count = len(vectors) // _MESSAGES_PER_CENTRE
    if not count:
        return vectors[:0]
    centres = vectors[np.random.default_rng(0).choice(len(vectors), count, replace=False)]
    for _ in range(_KMEANS_ROUNDS):
        labels = (vectors @ centres.T).argmax(axis=1)
        centres = unit(np.array([vectors[labels == label].sum(axis=0) for label in np.unique(labels)]))
    shared = []
    for label in np.unique(labels):
        members = vectors[labels == label]
        member_writers = writers[labels == label]
        people = np.unique(member_writers)
        if len(people) >= FOR_A_TERM:
            shared.append(np.mean([members[member_writers == person].mean(axis=0) for person in people], axis=0))
    return unit(np.array(shared)) if shared else vectors[:0]
