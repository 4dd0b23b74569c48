"""Sun et al.'s claim, tested on labelled answers: the code says what a reply means, and z how it is worded."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np
from pydantic import BaseModel
from scipy.stats import entropy
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mutual_info_score

from rejoinder.evaluation.bootstrap import Measure
from rejoinder.evaluation.metrics import Answers, Estimate
from rejoinder.experiments.circa import CONDITIONAL, NO, UNCLEAR, YES, Question
from rejoinder.experiments.study import K, LabelStudy
from rejoinder.experiments.theory import Thresholds
from rejoinder.text.words import likeness, ngrams, words

# A light classifier that tells whether an indirect answer means yes or no. It only ever scores, and never trains.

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


_SHUFFLES = 50


class LabellerCard(BaseModel):
    """On the test questions' human answers. All but the first are out of 100."""

    least_probability: float  # of a confident label
    accuracy: float
    commonest_label: float  # the accuracy of always giving it
    confident: float
    confident_accuracy: float


class BothSides(BaseModel):
    """Of 100 questions, those whose replies hold both a yes and a no."""

    replies: float  # per question
    confident: Estimate  # counting only confident labels
    any_label: Estimate
    by_people: Estimate | None = None  # under the annotators' labels


class Alignment(BaseModel):
    """In nats: the mutual information of each human answer's winning code and its label."""

    information: float
    shuffled: float
    shuffled_within_question: float  # which leaves what the code says merely by knowing the question
    label_entropy: float
    counts: dict[int, dict[str, int]]  # of answers, by code and label


class Change(BaseModel):
    """Between two replies to one question that differ in one latent only. Out of 100 such pairs."""

    reworded: Estimate  # any word differs
    likeness: Estimate  # of the two texts
    relabelled: Estimate | None  # among the reworded pairs with two confident labels, if there is one


class LabelResults(BaseModel):
    questions: int
    labeller: LabellerCard
    both_sides: dict[str, BothSides] = {}  # by system and source of replies
    controls: dict[str, BothSides] = {}  # people's answers
    alignment: dict[str, Alignment] = {}
    changes: dict[str, dict[str, Change]] = {}  # by system, then `z` or `code`
    thresholds: dict[str, Thresholds] = {}


def score_labels(
    splits: Mapping[str, Sequence[Question]],
    questions: Sequence[Question],
    studies: Mapping[str, LabelStudy],
    suggestions: Mapping[str, Answers],
) -> LabelResults:
    """`studies` and `suggestions` are by system, and answer these test `questions`."""
    labeller = Labeller(splits["train"], splits["valid"])
    results = LabelResults(
        questions=len(questions), labeller=_card(labeller, questions), controls=_controls(labeller, questions)
    )
    for name, study in studies.items():
        for source, replies in (*study.replies.items(), ("suggestions", suggestions[name])):
            results.both_sides[f"{name}: {source}"] = both_sides(labeller, questions, replies)
        if study.winners:
            results.alignment[name] = alignment(study.winners, [question.labels for question in questions])
        if by_code := study.replies.get("codes"):
            results.changes[name] = {"code": change(labeller, questions, by_code, _each_with_next(by_code))}
            if study.redrawn:
                results.changes[name]["z"] = change(labeller, questions, by_code, study.redrawn)
        elif by_z := study.replies.get("z"):
            results.changes[name] = {"z": change(labeller, questions, by_z, _each_with_next(by_z))}
        if study.thresholds:
            results.thresholds[name] = study.thresholds
    return results


def _each_with_next(replies: Answers) -> Answers:
    return [[*own[1:], own[0]] for own in replies]


def _card(labeller: Labeller, questions: Sequence[Question]) -> LabellerCard:
    pairs, labels = labelled_pairs(questions)
    confident = labeller.confident(pairs)
    sure = int(np.count_nonzero(confident != UNSURE))
    return LabellerCard(
        least_probability=labeller.least_probability,
        accuracy=100 * np.mean(labeller.guess(pairs)[0] == labels),
        commonest_label=100 * max(Counter(labels).values()) / len(labels),
        confident=100 * sure / len(labels),
        confident_accuracy=100 * np.count_nonzero(confident == labels) / max(sure, 1),
    )


def _controls(labeller: Labeller, questions: Sequence[Question]) -> dict[str, BothSides]:
    """The second shows what the labeller's errors alone achieve, and the third what ignoring the question does."""
    people = both_sides(labeller, questions, [question.answers[:K] for question in questions])
    people.by_people = _percent([{YES, NO} <= set(question.labels[:K]) for question in questions])
    controls = {"people's answers": people}
    one_sided = []
    for question in questions:
        side = max(YES, NO, key=question.labels.count)
        own = [answer for answer, label in zip(question.answers, question.labels, strict=True) if label == side]
        one_sided.append(own[:K])
    controls["only those on the commoner side"] = both_sides(labeller, questions, one_sided)
    pool, rng = [answer for question in questions for answer in question.answers], random.Random(0)
    controls["answers drawn at random"] = both_sides(labeller, questions, [rng.choices(pool, k=K) for _ in questions])
    return controls


def _labels(labeller: Labeller, questions: Sequence[Question], replies: Answers, confident: bool) -> list[list[str]]:
    pairs = [(question.text, reply) for question, own in zip(questions, replies, strict=True) for reply in own]
    if not pairs:
        return [[] for _ in replies]
    found = iter((labeller.confident(pairs) if confident else labeller.guess(pairs)[0]).tolist())
    return [list(islice(found, len(own))) for own in replies]


def both_sides(labeller: Labeller, questions: Sequence[Question], replies: Answers) -> BothSides:
    def share(confident: bool) -> Estimate:
        return _percent([{YES, NO} <= set(own) for own in _labels(labeller, questions, replies, confident)])

    return BothSides(
        replies=sum(map(len, replies)) / len(replies),
        confident=share(confident=True),
        any_label=share(confident=False),
    )


def _percent(found: Sequence[bool]) -> Estimate:
    return Measure.mean(100.0 * np.array(found)).estimate()


def alignment(winners: Sequence[Sequence[int]], labels: Sequence[Sequence[str]]) -> Alignment:
    """Both are by question, then by answer. Answers on which the annotators disagreed are left out."""
    rows = [
        (question, code, coarse(label))
        for question, own in enumerate(zip(winners, labels, strict=True))
        for code, label in zip(*own, strict=True)
        if label != UNCLEAR
    ]
    questions, codes, kinds = map(np.array, zip(*rows, strict=True))
    numbered, rng = np.unique(kinds, return_inverse=True)[1], np.random.default_rng(0)

    def floor(groups: np.ndarray) -> float:
        orders = (np.lexsort((rng.random(len(codes)), groups)) for _ in range(_SHUFFLES))
        return float(np.mean([mutual_info_score(codes[order], numbered) for order in orders]))

    return Alignment(
        information=mutual_info_score(codes, numbered),
        shuffled=floor(np.zeros(len(codes))),
        shuffled_within_question=floor(questions),
        label_entropy=entropy(np.bincount(numbered)),
        counts={code: Counter(kinds[codes == code].tolist()) for code in np.unique(codes).tolist()},
    )


def change(labeller: Labeller, questions: Sequence[Question], before: Answers, after: Answers) -> Change:
    old_labels, new_labels = (_labels(labeller, questions, replies, confident=True) for replies in (before, after))
    pairs, reworded, alike, judged, relabelled = np.zeros((5, len(questions)))
    for index, own in enumerate(zip(before, after, old_labels, new_labels, strict=True)):
        for old, new, old_label, new_label in zip(*own, strict=True):
            pairs[index] += 1
            if words(old) == words(new):
                alike[index] += 1
                continue
            reworded[index] += 1
            alike[index] += likeness(old, new)
            if UNSURE not in (old_label, new_label):
                judged[index] += 1
                relabelled[index] += old_label != new_label
    return Change(
        reworded=Measure.ratio(100 * reworded, pairs).estimate(),
        likeness=Measure.ratio(100 * alike, pairs).estimate(),
        relabelled=Measure.ratio(100 * relabelled, judged).estimate() if judged.any() else None,
    )
