"""Giving every training reply a code, and grouping the codes by intent."""

import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.metrics.pairwise import cosine_distances
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits
from torch import Tensor

from rejoinder.dialogues.corpus import Corpus
from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.dialogues.spool import Spool
from rejoinder.model.base import System
from rejoinder.model.constants import NO_CODE, UNUSED
from rejoinder.text.stance import Stance, stance
from rejoinder.text.words import words
from rejoinder.training.checkpoint import Tensors

_FITTED_ON = 30_000  # replies; the rest are only assigned
_ASSIGNED_AT_ONCE = 10_000
_FEATURES = 4000
_DIMENSIONS = 128
_OPENING_WORDS = 12
_ECHO = 0.3  # how much likelier than chance a topic word is to have stood in the turn before
_SAME_INTENT = 0.15  # the largest cosine distance between what follows two codes of one intent
_SEEN_PER_CODE = 500  # replies


class Exchange(NamedTuple):
    before: str
    reply: str
    after: str  # empty where the conversation ended


def assign_codes(corpus: Corpus, system: System, seed: int) -> Tensors:
    """Give a code to each training and validation reply, where the system learns from given codes."""
    parts = {"train": exchanges(corpus.train), "valid": exchanges(corpus.valid)}
    if system.intents() is None:
        return {name: torch.full((len(part),), NO_CODE) for name, part in parts.items()}
    clusters = Clusters(parts["train"], system.code_count, seed)
    train = clusters.assign(parts["train"])
    valid = clusters.assign(parts["valid"], among=np.unique(train))  # a code with no training reply has no probability
    return {"train": torch.from_numpy(train), "valid": torch.from_numpy(valid)}


def group_codes(corpus: Corpus, system: System, codes: Tensor) -> None:
    """Give each code its intent, where the system has such."""
    intents = system.intents()
    if intents is not None:
        intents.copy_(torch.from_numpy(group_into_intents(exchanges(corpus.train), codes.numpy(), len(intents))))


def exchanges(dialogues: Iterable[Dialogue]) -> Sequence[Exchange]:
    """Give one for each reply to learn, in order."""
    return Spool(chain.from_iterable(map(_exchanges_of, dialogues)))


def _exchanges_of(dialogue: Dialogue) -> list[Exchange]:
    texts = [*(turn.text for turn in dialogue.turns), ""]
    return [Exchange(texts[index - 1], texts[index], texts[index + 1]) for index in dialogue.reply_indices()]


class Clusters:
    """The kinds of reply, found by k-means on how a reply is put, leaving out what it is about.

    It runs on one thread. Repeated replies make exact ties, and rounding breaks those differently on several.
    """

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
        """Give the nearest code to each reply, of all codes or of those in `among`."""
        starts = range(0, len(replies), _ASSIGNED_AT_ONCE)
        with threadpool_limits(1):
            return np.concatenate([self._nearest(replies[i : i + _ASSIGNED_AT_ONCE], among) for i in starts])

    def _nearest(self, replies: Sequence[Exchange], among: np.ndarray | None) -> np.ndarray:
        counts = normalize(self.vectoriser.transform([exchange.reply for exchange in replies]))
        distances = self.means.transform(normalize(self.reducer.transform(counts)))
        return distances.argmin(1) if among is None else among[distances[:, among].argmin(1)]

    def _features(self, reply: str) -> list[str]:
        """Describe mostly the opening, which settles what a reply does and is where a code has most say.

        A feature that is listed twice counts twice.
        """
        opening = [word for word in words(reply) if word not in self.topic_words][:_OPENING_WORDS]
        prefixes = [f"^{size} {' '.join(opening[:size])}" for size in (1, 1, 2, 2, 3)]
        stance_feature = f"${stance(reply)}"
        return [*prefixes, *dict.fromkeys(opening), stance_feature, stance_feature]


def _topic_words(sample: Sequence[Exchange]) -> set[str]:
    """Find the words that replies mostly take from the turn they answer."""
    in_reply = Counter[str]()
    in_context = Counter[str]()
    in_both = Counter[str]()
    for exchange in sample:
        before = set(words(exchange.before))
        reply = set(words(exchange.reply))
        in_reply.update(reply)
        in_context.update(before)
        in_both.update(before & reply)
    return {word for word, both in in_both.items() if both / in_reply[word] - in_context[word] / len(sample) > _ECHO}


def group_into_intents(known: Sequence[Exchange], assigned: np.ndarray, codes: int) -> np.ndarray:
    """Give each code an intent number. Codes share one if they take the same stance, and the same is said next."""
    used = np.unique(assigned)
    members = [[known[i] for i in np.flatnonzero(assigned == code)[:_SEEN_PER_CODE]] for code in used]
    stances = np.array([_commonest_stance(group) for group in members])
    next_words = DictVectorizer().fit_transform([_words_said_next(group) for group in members])
    distances = cosine_distances(TfidfTransformer().fit_transform(next_words))
    distances[stances[:, None] != stances] += 1
    grouping = AgglomerativeClustering(None, metric="precomputed", linkage="average", distance_threshold=_SAME_INTENT)
    intents = np.full(codes, UNUSED)
    intents[used] = grouping.fit_predict(distances) if len(used) > 1 else 0
    return intents


def _commonest_stance(group: Sequence[Exchange]) -> Stance:
    return Counter(stance(exchange.reply) for exchange in group).most_common(1)[0][0]


def _words_said_next(group: Sequence[Exchange]) -> Counter[str]:
    counts = Counter[str]()
    for exchange in group:
        counts.update(words(exchange.after)[:_OPENING_WORDS] or ["$end"])
    return counts
