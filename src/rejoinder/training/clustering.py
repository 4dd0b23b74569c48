"""Finding the kinds of reply: k-means on how a reply is put, leaving out what it is about."""

import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.dialogues.spool import Spool
from rejoinder.text.stance import stance
from rejoinder.text.words import words

_FITTED_ON = 30_000  # replies; the rest are only assigned
_ASSIGNED_AT_ONCE = 10_000
_FEATURES, _DIMENSIONS = 4000, 128
_OPENING_WORDS = 12
_ECHO = 0.3  # how much likelier than chance a topic word is to have stood in the turn before


class Exchange(NamedTuple):
    before: str
    reply: str
    after: str  # empty where the conversation ended


def exchanges(dialogues: Iterable[Dialogue]) -> Sequence[Exchange]:
    """One for each reply to learn, in order."""

    def of(dialogue: Dialogue) -> list[Exchange]:
        texts = [*(turn.text for turn in dialogue.turns), ""]
        return [Exchange(*texts[index - 1 : index + 2]) for index in dialogue.reply_indices()]

    return Spool(chain.from_iterable(map(of, dialogues)))


class Clusters:
    """Computed on one thread. Repeated replies make exact ties, and rounding breaks those differently on several."""

    def __init__(self, known: Sequence[Exchange], codes: int, seed: int) -> None:
        sample = [known[i] for i in np.random.default_rng(seed).permutation(len(known))[:_FITTED_ON]]
        self.topic_words = _topic_words(sample)
        self.vectoriser = CountVectorizer(analyzer=self._features, max_features=_FEATURES, dtype=np.float32)
        counts = normalize(self.vectoriser.fit_transform([exchange.reply for exchange in sample]))
        self.reducer = TruncatedSVD(min(_DIMENSIONS, *counts.shape), n_iter=3, random_state=seed)
        with threadpool_limits(1), warnings.catch_warnings():
            warnings.simplefilter("ignore", (ConvergenceWarning, RuntimeWarning))  # fewer kinds than codes is fine
            points = normalize(self.reducer.fit_transform(counts))
            self.means = KMeans(min(codes, len(sample)), n_init=1, max_iter=30, random_state=seed).fit(points)

    def assign(self, replies: Sequence[Exchange], among: np.ndarray | None = None) -> np.ndarray:
        """The nearest code to each reply, of all or of those given."""
        starts = range(0, len(replies), _ASSIGNED_AT_ONCE)
        with threadpool_limits(1):
            return np.concatenate([self._nearest(replies[i : i + _ASSIGNED_AT_ONCE], among) for i in starts])

    def _nearest(self, replies: Sequence[Exchange], among: np.ndarray | None) -> np.ndarray:
        counts = normalize(self.vectoriser.transform([exchange.reply for exchange in replies]))
        distances = self.means.transform(normalize(self.reducer.transform(counts)))
        return distances.argmin(1) if among is None else among[distances[:, among].argmin(1)]

    def _features(self, reply: str) -> list[str]:
        """Mostly the opening, which settles what a reply does and is where a code has most say."""
        run = [word for word in words(reply) if word not in self.topic_words][:_OPENING_WORDS]
        openings = [f"^{size} {' '.join(run[:size])}" for size in (1, 1, 2, 2, 3)]
        return [*openings, *dict.fromkeys(run), *[f"${stance(reply)}"] * 2]


def _topic_words(sample: Sequence[Exchange]) -> set[str]:
    """Words that replies mostly take from the turn they answer."""
    in_reply, in_context, in_both = Counter[str](), Counter[str](), Counter[str]()
    for exchange in sample:
        before, reply = set(words(exchange.before)), set(words(exchange.reply))
        in_reply.update(reply)
        in_context.update(before)
        in_both.update(before & reply)
    return {word for word, both in in_both.items() if both / in_reply[word] - in_context[word] / len(sample) > _ECHO}
