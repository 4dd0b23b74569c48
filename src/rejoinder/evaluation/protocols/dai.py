"""The protocol of Dai et al., which is DialogWAE's (Gu et al. 2019): ten samples against one reference."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from statistics import fmean
from zlib import crc32

import numpy as np

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.evaluation.bootstrap import Measure
from rejoinder.evaluation.metrics import Answers
from rejoinder.evaluation.protocols.bleu import TOKENIZER, Tokens, paper_tokens, sentence_bleu
from rejoinder.evaluation.protocols.common import (
    Columns,
    MetricOptions,
    TokenisedCase,
    count_words,
    mask_unknown,
    tokenise_answers,
    vectors_for,
    vocabulary_size,
    with_signature,
)
from rejoinder.evaluation.protocols.word_vectors import Vectors, cosine, greedy_matching
from rejoinder.text.words import ngrams

_VOCABULARY_SIZE = 10_000
_MAX_WORDS = 38
_END = "</s>"  # the script leaves it in both texts, so every reply has a word right
_EMBEDDING_COLUMNS = ("average", "extrema", "greedy")


def score_dai(
    systems: Mapping[str, Answers], cases: Sequence[Dialogue], known: Sequence[Dialogue], options: MetricOptions
) -> dict[str, Columns]:
    """The vocabulary is the commonest words of the training data."""
    tokenised = tokenise_answers(systems, cases)
    vectors = vectors_for(tokenised, options)
    counts = count_words(paper_tokens(turn.text) for dialogue in known for turn in dialogue.turns)
    vocabulary = {word for word, _ in counts.most_common(_VOCABULARY_SIZE)} or None
    return {name: dai_columns(answered, vocabulary, vectors, options) for name, answered in tokenised.items()}


def dai_columns(
    cases: Sequence[TokenisedCase], vocabulary: Collection[str] | None, vectors: Vectors | None, options: MetricOptions
) -> Columns:
    def prepared(text: Tokens) -> Tokens:
        return mask_unknown(text[:_MAX_WORDS], vocabulary)

    cases = [TokenisedCase([], prepared(case.reference), [prepared(reply) for reply in case.replies]) for case in cases]
    samples = max(len(case.replies) for case in cases)
    signature = f"dai|tok:{TOKENIZER}|vocab:{vocabulary_size(vocabulary)}|samples:{samples}"
    bleu_signature = f"{signature}|smooth:{options.smoothing}|order:{options.bleu_order}|eos:kept"
    columns = with_signature(_bleu(cases, options), bleu_signature)
    if vectors:
        columns |= with_signature(_embedding_similarities(cases, vectors), f"{signature}|vectors:{vectors.name}")
    return columns | with_signature(_diversity(cases), signature)


def _bleu(cases: Sequence[TokenisedCase], options: MetricOptions) -> dict[str, Measure]:
    """Recall is the score of a context's best reply, and precision the mean score of its replies."""
    weights = [1 / options.bleu_order] * options.bleu_order
    scores = [
        [sentence_bleu([*reply, _END], [*case.reference, _END], weights, options.smoothing) for reply in case.replies]
        for case in cases
    ]
    recall = Measure.mean([max(of_case) for of_case in scores])
    precision = Measure.mean([fmean(of_case) for of_case in scores])
    f1 = Measure.combined(lambda r, p: 2 * p * r / (p + r + 1e-11), recall, precision)
    return {"bleu_recall": recall, "bleu_precision": precision, "bleu_f1": f1}


def _embedding_similarities(cases: Sequence[TokenisedCase], vectors: Vectors) -> dict[str, Measure]:
    """These are the textbook forms. The script's also count whatever a decoder emits after it has ended."""

    @cache
    def vector(word: str) -> np.ndarray:
        return vectors.by_word[word] if word in vectors.by_word else _random_vector(word, vectors.size)

    def similarities(reply: Tokens, reference: Tokens) -> list[float]:
        if not reply or not reference:
            return [0.0] * len(_EMBEDDING_COLUMNS)
        reply_vectors = np.array([vector(word) for word in reply])
        reference_vectors = np.array([vector(word) for word in reference])
        return [
            cosine(reply_vectors.mean(0), reference_vectors.mean(0)),
            cosine(_extrema(reply_vectors), _extrema(reference_vectors)),
            fmean(greedy_matching(reply_vectors, reference_vectors)),
        ]

    best = [np.nan_to_num([similarities(reply, case.reference) for reply in case.replies]).max(0) for case in cases]
    return {name: Measure.mean(values) for name, values in zip(_EMBEDDING_COLUMNS, np.array(best).T, strict=True)}


def _random_vector(word: str, size: int) -> np.ndarray:
    return np.random.default_rng(crc32(word.encode(errors="replace"))).normal(0, 0.1, size)


def _extrema(vectors: np.ndarray) -> np.ndarray:
    """For each dimension the value of largest magnitude, the positive one on a tie."""
    return np.where(vectors.max(0) >= np.abs(vectors.min(0)), vectors.max(0), vectors.min(0))


def _diversity(cases: Sequence[TokenisedCase]) -> dict[str, Measure]:
    """Distinct n-grams within a reply (intra) and within the replies to one context (inter), and the length."""

    def fraction_distinct(replies: Sequence[Tokens], size: int) -> float:
        grams = [gram for reply in replies for gram in ngrams(reply, size)]
        return (len(set(grams)) + 1e-12) / (len(grams) + 1e-5)

    measures = {}
    for size in (1, 2):
        by_reply = [[fraction_distinct([reply], size) for reply in case.replies] for case in cases]
        measures[f"intra_{size}"] = Measure.pooled_mean(by_reply)
    for size in (1, 2):
        measures[f"inter_{size}"] = Measure.mean([fraction_distinct(case.replies, size) for case in cases])
    measures["length"] = Measure.pooled_mean([[len(reply) for reply in case.replies] for case in cases])
    return measures
