"""The protocol of Sun et al., as reconstructed from dialog-eval (Csáky et al. 2019): one reply, one reference."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from statistics import fmean

import numpy as np

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.evaluation.bootstrap import Measure
from rejoinder.evaluation.metrics import Answers
from rejoinder.evaluation.protocols.bleu import TOKENIZER, Tokens, paper_tokens, sentence_bleu
from rejoinder.evaluation.protocols.common import (
    UNKNOWN,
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

_BLEU_WEIGHTS = (1, 0, 0, 0), (0.5, 0.5, 0, 0), (0.33, 0.33, 0.33, 0), (0.25, 0.25, 0.25, 0.25)
_HALF_WEIGHT_FREQUENCY = 0.001  # a word this frequent counts half in a sentence's vector
_EMBEDDING_COLUMNS = ("average", "coherence", "extrema", "greedy")


def score_sun(
    systems: Mapping[str, Answers], cases: Sequence[Dialogue], known: Sequence[Dialogue], options: MetricOptions
) -> dict[str, Columns]:
    """Words are weighed by their frequency in the training contexts, or without those in the test contexts."""
    tokenised = tokenise_answers(systems, cases)
    vectors = vectors_for(tokenised, options)
    training = [[paper_tokens(turn.text) for turn in dialogue.turns] for dialogue in known]
    vocabulary = count_words(turn for turns in training for turn in turns) or None
    contexts = [turn for turns in training for turn in turns[:-1]]
    context_counts = count_words(contexts or [paper_tokens(case.turns[-1].text) for case in cases])
    return {
        name: sun_columns(answered, vocabulary, context_counts, vectors, options)
        for name, answered in tokenised.items()
    }


def sun_columns(
    cases: Sequence[TokenisedCase],
    vocabulary: Collection[str] | None,
    context_counts: Counter[str],
    vectors: Vectors | None,
    options: MetricOptions,
) -> Columns:
    signature = f"sun|tok:{TOKENIZER}|vocab:{vocabulary_size(vocabulary)}"
    replies = [mask_unknown(case.replies[0], vocabulary) for case in cases]
    diversity = {f"distinct_{size}": Measure.distinct([ngrams(reply, size) for reply in replies]) for size in (1, 2, 3)}
    diversity["length"] = Measure.mean([len(reply) for reply in replies])
    columns = with_signature(diversity, f"{signature}|replies:{len(cases)}")

    bleu = {}
    for order, weights in enumerate(_BLEU_WEIGHTS, start=1):
        scores = [sentence_bleu(case.replies[0], case.reference, weights, options.smoothing) for case in cases]
        bleu[f"bleu_{order}"] = Measure.mean(scores)
    columns |= with_signature(bleu, f"{signature}|smooth:{options.smoothing}")

    if vectors:
        embedder = _Embedder(vectors, vocabulary, context_counts)
        similarities = np.array([embedder.similarities(case) for case in cases])
        measures = {name: Measure.mean(values) for name, values in zip(_EMBEDDING_COLUMNS, similarities.T, strict=True)}
        dropped = np.isnan(similarities[:, 0]).sum()
        columns |= with_signature(measures, f"{signature}|vectors:{vectors.name}|dropped:{dropped}")
    return columns


class _Embedder:
    """Compares texts by the vectors of their known words."""

    def __init__(self, vectors: Vectors, vocabulary: Collection[str] | None, counts: Counter[str]) -> None:
        self._vectors = vectors
        self._vocabulary = vocabulary
        self._counts = counts
        self._total = max(counts.total(), 1)

    def similarities(self, case: TokenisedCase) -> list[float]:
        """A value for each embedding column. It is not a number where a text has no vector: the script drops those."""
        reply = self._embedded_words(case.replies[0])
        reference = self._embedded_words(case.reference)
        context = self._embedded_words(case.context)
        reply_vector = self._sentence_vector(reply)
        average = cosine(reply_vector, self._sentence_vector(reference))
        coherence = cosine(reply_vector, self._sentence_vector(context))
        if not reply or not reference:
            return [average, coherence, np.nan, np.nan]
        reply_vectors = self._word_vectors(reply)
        reference_vectors = self._word_vectors(reference)
        extrema = cosine(_extrema(reply_vectors), _extrema(reference_vectors))
        directions = greedy_matching(reply_vectors, reference_vectors, min_cosine=0)
        greedy = fmean(directions) if all(directions) else np.nan
        return [average, coherence, extrema, greedy]

    def _embedded_words(self, text: Tokens) -> Tokens:
        masked = mask_unknown(text, self._vocabulary)
        return [word for word in masked if word != UNKNOWN and word in self._vectors.by_word]

    def _word_vectors(self, words: Tokens) -> np.ndarray:
        return np.array([self._vectors.by_word[word] for word in words]).reshape(-1, self._vectors.size)

    def _sentence_vector(self, words: Tokens) -> np.ndarray:
        frequencies = np.array([self._counts[word] / self._total for word in words])
        weights = _HALF_WEIGHT_FREQUENCY / (_HALF_WEIGHT_FREQUENCY + frequencies)
        return weights @ self._word_vectors(words)


def _extrema(vectors: np.ndarray) -> np.ndarray:
    """For each dimension the value of largest magnitude, the earliest on a tie."""
    return vectors[np.abs(vectors).argmax(0), np.arange(vectors.shape[1])]
