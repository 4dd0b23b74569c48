"""Answering from the memory, with the network's help where validation found that it helps.

The replies to similar conversations stand for what the true reply may be. Their common sentences are the candidates,
and those that together match the most of them are shown.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from rejoinder.dialogues.dialogue import ASSISTANT
from rejoinder.engine.base import Engine, Tree
from rejoinder.retrieval.memory import Memory
from rejoinder.store.folder import Model
from rejoinder.suggest.approved import Approved
from rejoinder.suggest.completion import Completer, NetworkWords, Spellings, last_word_apart
from rejoinder.suggest.covering import Field
from rejoinder.suggest.decoding import LEAST
from rejoinder.suggest.filters import Gate
from rejoinder.suggest.question import Question
from rejoinder.suggest.types import NO_REPLY, Answer, Candidate, Kind, Suggestion
from rejoinder.text.placeholders import has_gap
from rejoinder.text.set_choice import Ngrams, largest, ngram_overlaps

# What a network makes of ready replies, from one pass over their first tokens.

_TOKENS = 24  # of each reply
_MAX_NODES = 256  # which bounds the time
_OPENING_TOKENS, _OPENING_WEIGHT = 6, 0.1
_USUAL_SURPRISE, _SURPRISE_WEIGHT = 3.0, 0.03  # nats of one token, and the weight of what exceeds that


class Score(NamedTuple):
    probability: float  # that the true reply begins so. Of replies that begin alike, only the first has it
    fit: float  # up to 1. It is lower for an unlikely opening, and for words that the conversation gives no cause for


def score_replies(tree: Tree, replies: Sequence[Sequence[int]]) -> list[Score]:
    """For as many of the first replies as one pass has room for."""
    paths, count = list[tuple[list[int], Sequence[int]]](), 1
    for reply in replies:
        tokens, nodes = reply[:_TOKENS], [0]
        for token in tokens[:-1]:
            nodes.append(tree.add(nodes[-1], [token]))
        paths.append((nodes, tokens))
        if (count := max(count, nodes[-1] + 1)) >= _MAX_NODES:
            break
    table, scores, seen = tree.next_tokens(range(count)), [], set()
    for nodes, tokens in paths:
        surprises = -np.log(np.maximum(table[nodes, tokens], LEAST))
        cost = _OPENING_WEIGHT * surprises[:_OPENING_TOKENS].sum()
        cost += _SURPRISE_WEIGHT * np.maximum(surprises - _USUAL_SURPRISE, 0).sum()
        probability = 0.0 if tuple(tokens) in seen else float(np.exp(-surprises.sum()))
        scores.append(Score(probability, float(np.exp(-cost))))
        seen.add(tuple(tokens))
    return scores


_TARGETS, _SOURCES = 200, 300  # of the most similar exchanges: those whose replies are matched, and are candidates
_TEMPERATURE = 0.1  # of similarities
_EXAMPLE_WEIGHT = 1.0  # of a reply's likeness to an example, beside its context's similarity
_SCORED, _WRITTEN_SCORED = 24, 6  # the most of the memory's candidates and of the network's own
_CONVERSATIONS_KEPT = 16


class Targets(NamedTuple):
    """What the true reply may be."""

    ngrams: list[Ngrams]
    weights: np.ndarray  # summing to 1
    drafts: list[int]  # that were made from such replies


class Recall:
    def __init__(self, model: Model, memory: Memory, engine: Engine | None) -> None:
        self._model, self._memory, self._engine = model, memory, engine
        self._next_words = lru_cache(_CONVERSATIONS_KEPT)(memory.next_words)
        self._context = lru_cache(_CONVERSATIONS_KEPT)(model.context)

    def answer(self, question: Question, written: list[Candidate], gate: Gate) -> Answer:
        """`written` is what the network wrote, if it was asked to."""
        if question.approved:
            return self._approved(question, question.approved, gate)
        return self._completions(question, gate) if question.request.prefix else self._replies(question, written, gate)

    def _replies(self, question: Question, written: list[Candidate], gate: Gate) -> Answer:
        """The network's written replies are candidates too, and targets as far as it expects them."""
        memory, targets, request = self._memory, self._targets(question), question.request
        drafts = {memory.draft_text(draft): draft for draft in targets.drafts}
        expected = {each.text: math.exp(each.log_prob) for each in written if not has_gap(each.text)}
        new = [text for text in expected if text not in drafts]
        field = Field(
            texts=[*drafts, *new],
            overlaps=ngram_overlaps([*map(memory.ngrams, drafts.values()), *memory.ngrams_of(new)], targets.ngrams),
            weights=targets.weights,
            fits=np.concatenate([memory.aptness[list(drafts.values())], np.ones(len(new))]),
        )
        if request.like:
            gate.rule_out(request.like)
            return field.nearest(question.situation.reply, request.n, gate)
        likeliest = sorted(expected, key=expected.__getitem__, reverse=True)[:_WRITTEN_SCORED]
        if scores := self._scores(question, field, likeliest):
            expected = {text: score.probability for text, score in scores.items()} | expected
            unscored = min(score.fit for score in scores.values())
            fits = np.array([scores[text].fit if text in scores else unscored for text in field.texts])
            field = replace(field, fits=field.fits * fits / fits.max())
        return _expecting(field, expected).cover(request.n, gate)

    def _approved(self, question: Question, approved: Approved, gate: Gate) -> Answer:
        """A listed reply that answers the customer by its meaning is a target itself, since the log may lack it."""
        targets, request = self._targets(question), question.request
        rows = approved.beginning_with(request.prefix)
        overlaps = ngram_overlaps([approved.ngrams[row] for row in rows], targets.ngrams)
        field = Field([approved.read_as[row] for row in rows], overlaps, targets.weights, np.ones(len(rows)))
        field = _expecting(field, {text: score.probability for text, score in self._scores(question, field).items()})
        field = replace(field, texts=[approved.replies[row] for row in rows])
        if request.like:
            gate.rule_out(request.like)
            return field.nearest(request.like, request.n, gate)
        explained = np.einsum("ct,t->c", field.overlaps, field.weights).max(initial=0.0)
        chances = (1 - explained) * approved.chances(question.situation)[rows]
        meant = largest(chances, request.n + len(request.others))
        itself = np.arange(len(rows))[:, None] == meant
        return field.with_targets(itself, chances[meant]).cover(request.n, gate, pads=True)

    def _scores(self, question: Question, field: Field, first: Sequence[str] = ()) -> dict[str, Score]:
        """The network's, if it is to score: of the `first` texts, and then of the best candidates."""
        if not (self._engine and question.settings.scoring and field.texts):
            return {}
        best = (field.texts[row] for row in field.best_rows(_SCORED + len(question.request.others)))
        texts = list(dict.fromkeys([*first, *best]))
        tree = self._engine.tree(self._context(question.situation.turns))
        return dict(zip(texts, score_replies(tree, list(map(self._model.tokenizer.encode, texts))), strict=False))

    def _completions(self, question: Question, gate: Gate) -> Answer:
        situation, share = question.situation, question.settings.typing_share
        typed, unfinished = last_word_apart(situation.reply, self._memory.phrases)
        network = None
        if self._engine and share:
            tree = self._engine.tree(self._context(situation.turns), self._recent_tokens(typed))
            network = NetworkWords(self._spellings, tree)
        completer, found = Completer(self._next_words(situation.turns), network, share), []
        wanted = question.request.n + len(question.request.others)
        for rest, probability in completer.completions(typed, unfinished, wanted):
            if text := gate.admit(situation.reply + rest):
                found.append(Suggestion(text, probability))
            if len(found) == question.request.n:
                break
        kinds = [Kind(suggestion.score, suggestion.text) for suggestion in found]
        return Answer(found, kinds=kinds) if found else Answer(reason=gate.reason or NO_REPLY)

    def _targets(self, question: Question) -> Targets:
        memory, similarities = self._memory, self._memory.similarities(question.situation.turns)
        if question.request.like:
            similarities = similarities + _EXAMPLE_WEIGHT * memory.shares_held(question.situation.reply)
        nearest = largest(similarities, _SOURCES)
        nearest = nearest[np.isfinite(similarities[nearest])]
        drafts = np.concatenate([memory.drafts_of[reply] for reply in memory.replies[nearest].tolist()])
        closeness = np.exp((similarities[nearest[:_TARGETS]] - similarities[nearest[0]]) / _TEMPERATURE)
        replies, places = np.unique(memory.replies[nearest[:_TARGETS]], return_inverse=True)
        weights = np.bincount(places, closeness) / closeness.sum()
        offered, last = list(dict.fromkeys(drafts.tolist())), question.situation.turns[-1]
        if last.speaker == ASSISTANT:  # a follow-up says nothing twice
            offered = [draft for draft in offered if not memory.repeats(draft, last.text)]
        return Targets(list(map(memory.ngrams, replies.tolist())), weights, offered)

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings(self._memory.phrases, self._model.tokenizer)

    def _recent_tokens(self, typed: str) -> list[int]:
        """A reply that outgrows the network's limit loses its beginning in steps, so that the rest is reused."""
        tokens = self._model.tokenizer.tokens_of(f" {typed}".rstrip())
        room = self._model.config.recipe.backbone.reply_tokens
        step = room // 2 + 1
        return tokens[step * math.ceil(max(len(tokens) - room, 0) / step) :]


def _expecting(field: Field, probabilities: Mapping[str, float]) -> Field:
    """With the replies that the network expects as further targets."""
    total = max(sum(probabilities.values()), 1)  # one reply may be the beginning of another
    return field.expecting({text: probability / total for text, probability in probabilities.items()})
