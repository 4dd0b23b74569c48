"""The protocol of Dai et al., which is DialogWAE's (Gu et al. 2019): ten samples against one reference."""

from collections.abc import Collection, Sequence
from functools import cache
from statistics import fmean
from zlib import crc32

import numpy as np

from rejoinder.evaluation.bootstrap import Measure
from rejoinder.evaluation.protocols.bleu import TOKENIZER, Tokens, sentence_bleu
from rejoinder.evaluation.protocols.common import UNKNOWN, Column, Item, MetricOptions
from rejoinder.evaluation.protocols.word_vectors import Vectors, cosine, greedy
from rejoinder.text.words import ngrams

VOCABULARY = 10_000
_MAX_WORDS = 38
_END = "</s>"  # the script leaves it in both texts, so every reply has a word right


def dai_columns(
    items: Sequence[Item], vocabulary: Collection[str] | None, vectors: Vectors | None, choices: MetricOptions
) -> dict[str, Column]:
    """Without a vocabulary every word is known."""

    def known(text: Tokens) -> Tokens:
        return [word if vocabulary is None or word in vocabulary else UNKNOWN for word in text[:_MAX_WORDS]]

    items = [Item([], known(item.reference), [known(reply) for reply in item.replies]) for item in items]
    size, samples = "all" if vocabulary is None else len(vocabulary), max(len(item.replies) for item in items)
    common = f"dai|tok:{TOKENIZER}|vocab:{size}|samples:{samples}"
    groups = {
        f"{common}|smooth:{choices.smoothing}|order:{choices.bleu_order}|eos:kept": _bleu(items, choices),
        **({f"{common}|vectors:{vectors.name}": _bag_of_words(items, vectors)} if vectors else {}),
        common: _distinct(items),
    }
    return {name: Column(measure, signature) for signature, group in groups.items() for name, measure in group.items()}


def _bleu(items: Sequence[Item], choices: MetricOptions) -> dict[str, Measure]:
    weights = [1 / choices.bleu_order] * choices.bleu_order
    scores = [
        [sentence_bleu([*reply, _END], [*item.reference, _END], weights, choices.smoothing) for reply in item.replies]
        for item in items
    ]
    recall, precision = Measure.mean([max(own) for own in scores]), Measure.mean([fmean(own) for own in scores])
    f1 = Measure.combined(lambda r, p: 2 * p * r / (p + r + 1e-11), recall, precision)
    return {"bleu_recall": recall, "bleu_precision": precision, "bleu_f1": f1}


def _bag_of_words(items: Sequence[Item], vectors: Vectors) -> dict[str, Measure]:
    """The textbook forms. The script's also count whatever a decoder emits after it has ended."""

    @cache
    def vector(word: str) -> np.ndarray:
        return vectors.of[word] if word in vectors.of else _random_vector(word, vectors.size)

    def likeness(reply: Tokens, reference: Tokens) -> list[float]:
        if not reply or not reference:
            return [0.0] * 3
        ours, theirs = (np.array([vector(word) for word in text]) for text in (reply, reference))
        peaks = (np.where(v.max(0) >= np.abs(v.min(0)), v.max(0), v.min(0)) for v in (ours, theirs))
        return [cosine(ours.mean(0), theirs.mean(0)), cosine(*peaks), fmean(greedy(ours, theirs))]

    best = np.array([np.nan_to_num([likeness(r, item.reference) for r in item.replies]).max(0) for item in items])
    return dict(zip(("average", "extrema", "greedy"), map(Measure.mean, best.T), strict=True))


def _random_vector(word: str, size: int) -> np.ndarray:
    return np.random.default_rng(crc32(word.encode(errors="replace"))).normal(0, 0.1, size)


def _distinct(items: Sequence[Item]) -> dict[str, Measure]:
    """Within a reply, and within the replies to one context."""

    def share(grams: list[str]) -> float:
        return (len(set(grams)) + 1e-12) / (len(grams) + 1e-5)

    counts, grams = (
        [len(item.replies) for item in items],
        {n: [[ngrams(r, n) for r in i.replies] for i in items] for n in (1, 2)},
    )
    return {
        **{f"intra_{n}": Measure.ratio([sum(map(share, own)) for own in grams[n]], counts) for n in grams},
        **{f"inter_{n}": Measure.mean([share([g for reply in own for g in reply]) for own in grams[n]]) for n in grams},
        "length": Measure.ratio([sum(map(len, item.replies)) for item in items], counts),
    }
