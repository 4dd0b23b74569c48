"""Scoring several systems' answers to the same cases under one protocol."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rejoinder.dialogues.dialogue import Dialogue, reply_texts
from rejoinder.errors import RejoinderError
from rejoinder.evaluation.bootstrap import Measure
from rejoinder.evaluation.judges import Judge
from rejoinder.evaluation.metrics import Answers
from rejoinder.evaluation.protocols import dai
from rejoinder.evaluation.protocols.bleu import paper_tokens
from rejoinder.evaluation.protocols.common import Column, Item, MetricOptions, count_words
from rejoinder.evaluation.protocols.default import default_columns
from rejoinder.evaluation.protocols.sun import sun_columns
from rejoinder.evaluation.protocols.word_vectors import load_vectors

REPLIES = {"default": 3, "dai": 10, "sun": 1}  # per context
HEADLINES = {"dai": "bleu_f1", "sun": "bleu_1"}
FIXED_REPLY = "Yes, I think it is a good idea. What do you want to do?"

Columns = dict[str, Column]


def check_protocol(protocol: str) -> None:
    if protocol not in REPLIES:
        raise RejoinderError(f"There is no protocol {protocol!r}. Choose from {', '.join(REPLIES)}.")


@dataclass(frozen=True)
class Scorer:
    protocol: str
    cases: Sequence[Dialogue]
    known: Sequence[Dialogue]  # the training data, if it is at hand
    choices: MetricOptions = field(default_factory=MetricOptions)
    judges: Sequence[Judge] = ()

    def baselines(self, replies: int = 0) -> dict[str, Answers]:
        """Three that take no skill, and the true replies. Random ones are training replies, or else references.

        Each gives as many replies as the system did, since the best of more is better by chance alone.
        """
        count, rng = replies or REPLIES[self.protocol], random.Random(0)
        pool = list(reply_texts(self.known))
        pool = pool or [case.references[0] for case in self.cases]
        copies = 1 if self.protocol == "default" else count
        return {
            "random": [rng.choices(pool, k=count) for _ in self.cases],
            "fixed": [[FIXED_REPLY] * copies for _ in self.cases],
            "echo": [[case.turns[-1].text] * copies for case in self.cases],
            "truth": [[case.references[0]] * copies for case in self.cases],
        }

    def score(self, systems: Mapping[str, Answers]) -> dict[str, Columns]:
        rows = self._against_references(systems)
        for judge in self.judges:
            for name, answers in systems.items():
                rows[name] |= rating_columns(judge_first_replies(judge, self.cases, answers), judge.signature)
        return rows

    def _against_references(self, systems: Mapping[str, Answers]) -> dict[str, Columns]:
        if self.protocol == "default":
            return {name: default_columns(answers, self.cases) for name, answers in systems.items()}
        given = [(paper_tokens(case.turns[-1].text), paper_tokens(case.references[0])) for case in self.cases]
        items = {
            name: [
                Item(*pair, list(map(paper_tokens, replies or [""])))
                for pair, replies in zip(given, answers, strict=True)
            ]
            for name, answers in systems.items()
        }
        texts = (
            text for own in items.values() for item in own for text in (item.context, item.reference, *item.replies)
        )
        vectors = load_vectors(self.choices.vectors, count_words(texts)) if self.choices.vectors else None
        training = [[paper_tokens(turn.text) for turn in dialogue.turns] for dialogue in self.known]
        counts = count_words(turn for turns in training for turn in turns)
        if self.protocol == "dai":
            commonest = {word for word, _ in counts.most_common(dai.VOCABULARY)} or None
            return {name: dai.dai_columns(own, commonest, vectors, self.choices) for name, own in items.items()}
        sources = count_words([turn for turns in training for turn in turns[:-1]] or [context for context, _ in given])
        return {name: sun_columns(own, counts or None, sources, vectors, self.choices) for name, own in items.items()}


def judge_first_replies(judge: Judge, cases: Sequence[Dialogue], answers: Answers) -> dict[str, list[float]]:
    contexts = ([turn.text for turn in case.turns] for case in cases)
    return judge.rate(
        [(context, replies[0] if replies else "") for context, replies in zip(contexts, answers, strict=True)]
    )


def rating_columns(ratings: Mapping[str, Sequence[float]], signature: str) -> Columns:
    return {name: Column(Measure.mean(values), f"{signature}|replies:first") for name, values in ratings.items()}
