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
from rejoinder.text.stance import stance
from rejoinder.text.words import words
from rejoinder.training.checkpoint import Tensors

# Finding the kinds of reply: k-means on how a reply is put, leaving out what it is about.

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


# Grouping codes that do the same thing in other words: they take the same stance, and the same is said next.

_SAME_INTENT = 0.15  # the cosine distance between what follows two codes, at most
_SEEN_PER_CODE = 500


def group_into_intents(known: Sequence[Exchange], assigned: np.ndarray, codes: int) -> np.ndarray:
    """An intent number for each code."""
    used = np.unique(assigned)
    members = [[known[i] for i in np.flatnonzero(assigned == code)[:_SEEN_PER_CODE]] for code in used]
    stances = np.array([Counter(stance(e.reply) for e in group).most_common(1)[0][0] for group in members])
    sequels = [Counter(word for e in group for word in words(e.after)[:12] or ["$end"]) for group in members]
    distances = cosine_distances(TfidfTransformer().fit_transform(DictVectorizer().fit_transform(sequels))) + (
        stances[:, None] != stances
    )
    grouping = AgglomerativeClustering(None, metric="precomputed", linkage="average", distance_threshold=_SAME_INTENT)
    intents = np.full(codes, UNUSED)
    intents[used] = grouping.fit_predict(distances) if len(used) > 1 else 0
    return intents


# The stages before the first step: a tokenizer, and a code for every reply.


def assign_codes(corpus: Corpus, system: System, seed: int) -> Tensors:
    """A code for each training and validation reply, where the system learns from given codes."""
    parts = {"train": exchanges(corpus.train), "valid": exchanges(corpus.valid)}
    if system.intents() is None:
        return {name: torch.full((len(part),), NO_CODE) for name, part in parts.items()}
    clusters = Clusters(parts["train"], system.code_count, seed)
    train = clusters.assign(parts["train"])
    valid = clusters.assign(parts["valid"], among=np.unique(train))  # a code with no training reply has no probability
    return {"train": torch.from_numpy(train), "valid": torch.from_numpy(valid)}


def group_codes(corpus: Corpus, system: System, codes: Tensor) -> None:
    """Give each code its intent, where the system has such."""
    if (intents := system.intents()) is not None:
        intents.copy_(torch.from_numpy(group_into_intents(exchanges(corpus.train), codes.numpy(), len(intents))))
