"""A light classifier that tells whether an indirect answer means yes or no. It only ever scores, and never trains."""

from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from rejoinder.experiments.circa import CONDITIONAL, NO, UNCLEAR, YES, Question
from rejoinder.text.words import ngrams, words

NEITHER, UNSURE = "neither", "unsure"
PRECISION = 0.9  # that a confident label has on the validation split

Pair = tuple[str, str]  # a question and an answer


def coarse(label: str) -> str:
    return label if label in (YES, NO, CONDITIONAL) else NEITHER


def labelled_pairs(questions: Sequence[Question]) -> tuple[list[Pair], np.ndarray]:
    """The answers on which the annotators agreed."""
    rows = [
        ((question.text, answer), coarse(label))
        for question in questions
        for answer, label in zip(question.answers, question.labels, strict=True)
        if label != UNCLEAR
    ]
    return [pair for pair, _ in rows], np.array([label for _, label in rows])


class Labeller:
    """Logistic regression on the answer's phrases."""

    def __init__(self, train: Sequence[Question], valid: Sequence[Question]) -> None:
        pairs, labels = labelled_pairs(train)
        self._features = TfidfVectorizer(analyzer=_features, min_df=2, sublinear_tf=True)
        self._classifier = LogisticRegression(C=5, solver="newton-cg", tol=1e-3)
        self._classifier.fit(self._features.fit_transform(pairs), labels)
        pairs, labels = labelled_pairs(valid)
        guesses, probabilities = self.guess(pairs)
        order = np.argsort(-probabilities)
        precisions = np.cumsum((guesses == labels)[order]) / np.arange(1, len(order) + 1)
        self.least_probability = float(probabilities[order][precisions >= PRECISION].min(initial=1.0))

    def guess(self, pairs: Sequence[Pair]) -> tuple[np.ndarray, np.ndarray]:
        """The likeliest label of each pair, and its probability."""
        probabilities = self._classifier.predict_proba(self._features.transform(pairs))
        return self._classifier.classes_[probabilities.argmax(1)], probabilities.max(1)

    def confident(self, pairs: Sequence[Pair]) -> np.ndarray:
        guesses, probabilities = self.guess(pairs)
        return np.where(probabilities >= self.least_probability, guesses, UNSURE)


def _features(pair: Pair) -> list[str]:
    """An answer that takes up the question's own words tends to agree with it, so those are also marked as such."""
    asked, said = map(words, pair)
    echoed = ["<asked>" if word in asked and len(word) > 3 else word for word in said]
    phrases = {gram for run in (said, echoed) for size in (1, 2, 3) for gram in ngrams(["<s>", *run, "</s>"], size)}
    return sorted(phrases | {f"<question> {gram}" for gram in ngrams(asked, 1)})
