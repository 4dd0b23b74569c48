"""Sun et al.'s claim, tested on labelled answers: the code says what a reply means, and z how it is worded."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np
from pydantic import BaseModel
from scipy.stats import entropy
from sklearn.metrics import mutual_info_score

from rejoinder.evaluation.bootstrap import Estimate, Measure
from rejoinder.evaluation.metrics import Answers
from rejoinder.experiments.circa import NO, UNCLEAR, YES, CircaQuestion
from rejoinder.experiments.labeller import UNSURE, Labeller, coarse_label, labelled_exchanges
from rejoinder.experiments.study import REPLIES_PER_QUESTION, LabelStudy
from rejoinder.experiments.theory import Thresholds
from rejoinder.text.words import likeness, words

_SHUFFLES = 50


class LabellerCard(BaseModel):
    """How the labeller does on people's answers to the test questions. All but the first are out of 100."""

    least_probability: float  # of a confident label
    accuracy: float
    commonest_label: float  # the accuracy of always giving it
    confident: float
    confident_accuracy: float


class BothSides(BaseModel):
    """The percentage of questions whose replies hold both a yes and a no."""

    replies: float  # per question
    confident: Estimate  # counting only confident labels
    any_label: Estimate
    by_people: Estimate | None = None  # under the annotators' labels


class Alignment(BaseModel):
    """The mutual information of each human answer's winning code and its label, in nats."""

    information: float
    shuffled: float
    shuffled_within_question: float  # which leaves what the code says merely by knowing the question
    label_entropy: float
    counts: dict[int, dict[str, int]]  # of answers, by code and label


class LatentEffect(BaseModel):
    """What differs between two replies to one question that differ in one latent only, out of 100 such pairs."""

    reworded: Estimate  # any word differs
    likeness: Estimate  # of the two texts
    relabelled: Estimate | None  # among the reworded pairs with two confident labels, if there is one


class LabelResults(BaseModel):
    questions: int
    labeller: LabellerCard
    both_sides: dict[str, BothSides] = {}  # by system and source of replies
    controls: dict[str, BothSides] = {}  # people's answers
    alignment: dict[str, Alignment] = {}
    changes: dict[str, dict[str, LatentEffect]] = {}  # by system, then `z` or `code`
    thresholds: dict[str, Thresholds] = {}


def score_labels(
    splits: Mapping[str, Sequence[CircaQuestion]],
    questions: Sequence[CircaQuestion],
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
        effects = _latent_effects(labeller, questions, study)
        if effects:
            results.changes[name] = effects
        if study.thresholds:
            results.thresholds[name] = study.thresholds
    return results


def _card(labeller: Labeller, questions: Sequence[CircaQuestion]) -> LabellerCard:
    exchanges, labels = labelled_exchanges(questions)
    confident_labels = labeller.labels(exchanges, confident=True)
    confident_count = int(np.count_nonzero(confident_labels != UNSURE))
    return LabellerCard(
        least_probability=labeller.min_probability,
        accuracy=100 * np.mean(labeller.labels(exchanges, confident=False) == labels),
        commonest_label=100 * max(Counter(labels).values()) / len(labels),
        confident=100 * confident_count / len(labels),
        confident_accuracy=100 * np.count_nonzero(confident_labels == labels) / max(confident_count, 1),
    )


def _controls(labeller: Labeller, questions: Sequence[CircaQuestion]) -> dict[str, BothSides]:
    """One-sided answers show the effect of the labeller's errors, and random ones that of ignoring the question."""
    count = REPLIES_PER_QUESTION
    people = both_sides(labeller, questions, [question.answers[:count] for question in questions])
    people.by_people = _percent_with_both_sides([question.labels[:count] for question in questions])
    one_sided = [_on_commoner_side(question)[:count] for question in questions]
    all_answers = [answer for question in questions for answer in question.answers]
    rng = random.Random(0)
    drawn = [rng.choices(all_answers, k=count) for _ in questions]
    return {
        "people's answers": people,
        "only those on the commoner side": both_sides(labeller, questions, one_sided),
        "answers drawn at random": both_sides(labeller, questions, drawn),
    }


def _on_commoner_side(question: CircaQuestion) -> list[str]:
    side = max(YES, NO, key=question.labels.count)
    return [answer for answer, label in zip(question.answers, question.labels, strict=True) if label == side]


def both_sides(labeller: Labeller, questions: Sequence[CircaQuestion], answers: Answers) -> BothSides:
    return BothSides(
        replies=sum(map(len, answers)) / len(answers),
        confident=_percent_with_both_sides(_label_replies(labeller, questions, answers, confident=True)),
        any_label=_percent_with_both_sides(_label_replies(labeller, questions, answers, confident=False)),
    )


def _percent_with_both_sides(labels_by_question: Sequence[Sequence[str]]) -> Estimate:
    return Measure.mean([100.0 if YES in labels and NO in labels else 0.0 for labels in labels_by_question]).estimate()


def _label_replies(
    labeller: Labeller, questions: Sequence[CircaQuestion], answers: Answers, confident: bool
) -> list[list[str]]:
    exchanges = [
        (question.text, reply) for question, replies in zip(questions, answers, strict=True) for reply in replies
    ]
    if not exchanges:
        return [[] for _ in answers]
    labels = iter(labeller.labels(exchanges, confident).tolist())
    return [list(islice(labels, len(replies))) for replies in answers]


def alignment(winners: Sequence[Sequence[int]], labels: Sequence[Sequence[str]]) -> Alignment:
    """Both arguments are by question, then by answer. Answers on which the annotators disagreed are left out."""
    rows = [
        (question, code, coarse_label(label))
        for question, (question_codes, question_labels) in enumerate(zip(winners, labels, strict=True))
        for code, label in zip(question_codes, question_labels, strict=True)
        if label != UNCLEAR
    ]
    questions, codes, coarse_labels = map(np.array, zip(*rows, strict=True))
    _, label_ids = np.unique(coarse_labels, return_inverse=True)
    rng = np.random.default_rng(0)

    def shuffled_information(groups: np.ndarray) -> float:
        """The mean information when the codes are shuffled within each group."""
        orders = (np.lexsort((rng.random(len(codes)), groups)) for _ in range(_SHUFFLES))
        return float(np.mean([mutual_info_score(codes[order], label_ids) for order in orders]))

    return Alignment(
        information=mutual_info_score(codes, label_ids),
        shuffled=shuffled_information(np.zeros(len(codes))),
        shuffled_within_question=shuffled_information(questions),
        label_entropy=entropy(np.bincount(label_ids)),
        counts={code: Counter(coarse_labels[codes == code].tolist()) for code in np.unique(codes).tolist()},
    )


def _latent_effects(
    labeller: Labeller, questions: Sequence[CircaQuestion], study: LabelStudy
) -> dict[str, LatentEffect]:
    by_code = study.replies.get("codes")
    by_z = study.replies.get("z")
    effects = {}
    if by_code:
        effects["code"] = latent_effect(labeller, questions, by_code, _rotated(by_code))
        if study.redrawn:
            effects["z"] = latent_effect(labeller, questions, by_code, study.redrawn)
    elif by_z:
        effects["z"] = latent_effect(labeller, questions, by_z, _rotated(by_z))
    return effects


def _rotated(answers: Answers) -> Answers:
    """Each reply is replaced by the next one to the same question."""
    return [[*replies[1:], replies[0]] for replies in answers]


def latent_effect(
    labeller: Labeller, questions: Sequence[CircaQuestion], before: Answers, after: Answers
) -> LatentEffect:
    """Each reply in `before` is paired with the one in the same place in `after`."""
    labels_before = _label_replies(labeller, questions, before, confident=True)
    labels_after = _label_replies(labeller, questions, after, confident=True)
    # These are sums for each question.
    pairs, reworded, likenesses, labelled, relabelled = np.zeros((5, len(questions)))
    for index in range(len(questions)):
        rows = zip(before[index], after[index], labels_before[index], labels_after[index], strict=True)
        for old, new, old_label, new_label in rows:
            pairs[index] += 1
            if words(old) == words(new):
                likenesses[index] += 1
                continue
            reworded[index] += 1
            likenesses[index] += likeness(old, new)
            if UNSURE in (old_label, new_label):
                continue
            labelled[index] += 1
            if old_label != new_label:
                relabelled[index] += 1
    return LatentEffect(
        reworded=Measure.ratio(100 * reworded, pairs).estimate(),
        likeness=Measure.ratio(100 * likenesses, pairs).estimate(),
        relabelled=Measure.ratio(100 * relabelled, labelled).estimate() if labelled.any() else None,
    )
