"""The protocol of Sun et al., as reconstructed from dialog-eval (Csáky et al. 2019): one reply, one reference."""

from collections import Counter
from collections.abc import Collection, Sequence
from statistics import fmean

import numpy as np

from rejoinder.evaluation.bootstrap import Measure
from rejoinder.evaluation.protocols.bleu import TOKENIZER, Tokens, sentence_bleu
from rejoinder.evaluation.protocols.common import UNKNOWN, Column, Item, MetricOptions
from rejoinder.evaluation.protocols.word_vectors import Vectors, cosine, extrema, greedy
from rejoinder.text.words import ngrams

_WEIGHTS = (1, 0, 0, 0), (0.5, 0.5, 0, 0), (0.33, 0.33, 0.33, 0), (0.25, 0.25, 0.25, 0.25)
_COMMON = 0.001  # a word this frequent counts half in a sentence's vector


def sun_columns(
    items: Sequence[Item],
    vocabulary: Collection[str] | None,
    sources: Counter[str],
    vectors: Vectors | None,
    choices: MetricOptions,
) -> dict[str, Column]:
    """`sources` counts the words of the training contexts. Without a vocabulary every word is known."""

    def known(text: Tokens) -> Tokens:
        return [word if vocabulary is None or word in vocabulary else UNKNOWN for word in text]

    replies = [item.replies[0] for item in items]
    counts = {f"distinct_{n}": Measure.distinct([ngrams(known(reply), n) for reply in replies]) for n in (1, 2, 3)}
    bleu = {
        f"bleu_{n}": Measure.mean([sentence_bleu(i.replies[0], i.reference, weights, choices.smoothing) for i in items])
        for n, weights in enumerate(_WEIGHTS, start=1)
    }
    common = f"sun|tok:{TOKENIZER}|vocab:{'all' if vocabulary is None else len(vocabulary)}"
    groups = {
        f"{common}|replies:{len(items)}": counts | {"length": Measure.mean([len(reply) for reply in replies])},
        f"{common}|smooth:{choices.smoothing}": bleu,
    }
    if vectors:
        weigher = _Weigher(sources, vectors)
        likeness = np.array([weigher.likeness(*map(known, (i.replies[0], i.reference, i.context))) for i in items])
        by_vectors = zip(("average", "coherence", "extrema", "greedy"), map(Measure.mean, likeness.T), strict=True)
        groups[f"{common}|vectors:{vectors.name}|dropped:{np.isnan(likeness[:, 0]).sum()}"] = dict(by_vectors)
    return {name: Column(measure, signature) for signature, group in groups.items() for name, measure in group.items()}


class _Weigher:
    def __init__(self, sources: Counter[str], vectors: Vectors) -> None:
        self.sources, self.total, self.vectors = sources, max(sources.total(), 1), vectors

    def likeness(self, reply: Tokens, reference: Tokens, context: Tokens) -> list[float]:
        """Not a number where a text has no vector: the script drops such a pair."""
        ours, theirs = self._stack(reply), self._stack(reference)
        weighted = [self._weighted(text) for text in (reply, reference, context)]
        by_means = [cosine(weighted[0], other) for other in weighted[1:]]
        if not len(ours) or not len(theirs):
            return [*by_means, np.nan, np.nan]
        directions = greedy(ours, theirs, floor=0)
        return [*by_means, cosine(extrema(ours), extrema(theirs)), fmean(directions) if all(directions) else np.nan]

    def _with_vectors(self, text: Tokens) -> Tokens:
        return [word for word in text if word != UNKNOWN and word in self.vectors.of]

    def _stack(self, text: Tokens) -> np.ndarray:
        return np.array([self.vectors.of[word] for word in self._with_vectors(text)]).reshape(-1, self.vectors.size)

    def _weighted(self, text: Tokens) -> np.ndarray:
        shares = np.array([self.sources[word] / self.total for word in self._with_vectors(text)])
        return _COMMON / (_COMMON + shares) @ self._stack(text)
