"""A light classifier that tells whether an indirect answer means yes or no. It scores systems, and trains none."""

from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from rejoinder.experiments.circa import CONDITIONAL, NO, UNCLEAR, YES, CircaQuestion
from rejoinder.text.words import ngrams, words

NEITHER = "neither"
UNSURE = "unsure"
PRECISION = 0.9  # that a confident label has on the validation split

Exchange = tuple[str, str]  # a question and an answer


class Labeller:
    """Logistic regression on the answer's phrases."""

    def __init__(self, train: Sequence[CircaQuestion], valid: Sequence[CircaQuestion]) -> None:
        exchanges, labels = labelled_exchanges(train)
        self._vectoriser = TfidfVectorizer(analyzer=_features, min_df=2, sublinear_tf=True)
        self._classifier = LogisticRegression(C=5, solver="newton-cg", tol=1e-3)
        self._classifier.fit(self._vectoriser.fit_transform(exchanges), labels)
        self.min_probability = self._precise_threshold(valid)  # of a confident label

    def _precise_threshold(self, questions: Sequence[CircaQuestion]) -> float:
        """The lowest probability from which the predictions on these questions reach `PRECISION`."""
        exchanges, labels = labelled_exchanges(questions)
        predictions, probabilities = self.predict(exchanges)
        order = np.argsort(-probabilities)
        precisions = np.cumsum((predictions == labels)[order]) / np.arange(1, len(order) + 1)
        return float(probabilities[order][precisions >= PRECISION].min(initial=1.0))

    def predict(self, exchanges: Sequence[Exchange]) -> tuple[np.ndarray, np.ndarray]:
        """The most probable label of each exchange, and its probability."""
        probabilities = self._classifier.predict_proba(self._vectoriser.transform(exchanges))
        return self._classifier.classes_[probabilities.argmax(1)], probabilities.max(1)

    def labels(self, exchanges: Sequence[Exchange], confident: bool) -> np.ndarray:
        """With `confident`, a label of too low a probability becomes `UNSURE`."""
        predictions, probabilities = self.predict(exchanges)
        return np.where(probabilities >= self.min_probability, predictions, UNSURE) if confident else predictions


def coarse_label(label: str) -> str:
    return label if label in (YES, NO, CONDITIONAL) else NEITHER


def labelled_exchanges(questions: Sequence[CircaQuestion]) -> tuple[list[Exchange], np.ndarray]:
    """The answers on which the annotators agreed, and their coarse labels."""
    exchanges = []
    labels = []
    for question in questions:
        for answer, label in zip(question.answers, question.labels, strict=True):
            if label != UNCLEAR:
                exchanges.append((question.text, answer))
                labels.append(coarse_label(label))
    return exchanges, np.array(labels)


def _features(exchange: Exchange) -> list[str]:
    """An answer that takes up the question's own words tends to agree with it, so those are also marked as such."""
    question, answer = map(words, exchange)
    marked_answer = ["<asked>" if word in question and len(word) > 3 else word for word in answer]
    features = {f"<question> {word}" for word in question}
    for tokens in (answer, marked_answer):
        for size in (1, 2, 3):
            features.update(ngrams(["<s>", *tokens, "</s>"], size))
    return sorted(features)
