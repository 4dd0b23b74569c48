"""Grouping codes that do the same thing in other words: they take the same stance, and the same is said next."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from sklearn.cluster import AgglomerativeClustering
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics.pairwise import cosine_distances

from rejoinder.model.constants import UNUSED
from rejoinder.text.stance import stance
from rejoinder.text.words import words
from rejoinder.training.clustering import Exchange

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
