"""Answering from the memory, with the network's help where validation found that it helps.

The replies to similar conversations are the targets: they stand for what the true reply may be. Their common sentences
are the candidates, and those that together match the most of the targets are shown.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import tee
from typing import NamedTuple

import numpy as np

from rejoinder.dialogues.dialogue import ASSISTANT
from rejoinder.engine.base import Engine
from rejoinder.retrieval.memory import Memory
from rejoinder.store.folder import Model
from rejoinder.suggest.approved import Approved
from rejoinder.suggest.completion import Completer, split_unfinished_word
from rejoinder.suggest.covering import CoverProblem
from rejoinder.suggest.filters import FilterContext, Gate
from rejoinder.suggest.network_words import NetworkWords, Spellings
from rejoinder.suggest.question import Question
from rejoinder.suggest.rescoring import Score, score_replies
from rejoinder.suggest.types import NO_REPLY, Answer, Candidate, Kind, Suggestion
from rejoinder.text.set_choice import Ngrams, largest, ngram_overlaps

_TARGET_NEIGHBOURS = 200  # the most similar exchanges, whose replies are the targets
_CANDIDATE_NEIGHBOURS = 300  # the most similar exchanges, whose drafts are the candidates
_TEMPERATURE = 0.1  # of the softmax over similarities
_EXAMPLE_WEIGHT = 1.0  # of a reply's likeness to an example, beside its context's similarity
_MAX_RESCORED = 24  # the best candidates, which the network scores
_MAX_WRITTEN_RESCORED = 6  # the network's own most likely replies, which it scores first
_CACHED_CONVERSATIONS = 16


class _Retrieved(NamedTuple):
    """What the memory holds for one conversation."""

    targets: list[Ngrams]
    weights: np.ndarray  # [targets], summing to 1
    drafts: list[int]


class Recall:
    def __init__(self, model: Model, memory: Memory, engine: Engine | None) -> None:
        self._model = model
        self._memory = memory
        self._engine = engine
        self._next_words = lru_cache(_CACHED_CONVERSATIONS)(memory.next_words)
        self._context_tokens = lru_cache(_CACHED_CONVERSATIONS)(model.context)

    def answer(self, question: Question, written: list[Candidate], context: FilterContext) -> Answer:
        """Generate, filter and select. `written` is what the network wrote, if it was asked to."""
        if question.approved:
            return self._approved_replies(question, question.approved, context)
        if question.request.prefix:
            return self._completions(question, context)
        return self._whole_replies(question, written, context)

    def _whole_replies(self, question: Question, written: list[Candidate], context: FilterContext) -> Answer:
        """The network's written replies are candidates too, and targets as far as it expects them."""
        memory = self._memory
        retrieved = self._retrieve(question)
        drafts = {memory.draft_text(draft): draft for draft in retrieved.drafts}
        expected = {candidate.text: math.exp(candidate.log_prob) for candidate in written}
        new = [text for text in expected if text not in drafts]
        texts = [*drafts, *new]
        overlaps = ngram_overlaps([*map(memory.ngrams, drafts.values()), *memory.ngrams_of(new)], retrieved.targets)
        problem = CoverProblem(texts, overlaps, retrieved.weights)
        gate = Gate(texts, context, question.shown)
        if question.request.like:
            return problem.nearest(question.situation.reply, question.request.n, gate)

        most_likely = sorted(expected, key=expected.__getitem__, reverse=True)[:_MAX_WRITTEN_RESCORED]
        if scores := self._network_scores(question, problem, most_likely):
            expected = {text: score.probability for text, score in scores.items()} | expected
            worst_fit = min(score.fit for score in scores.values())
            fits = np.array([scores[text].fit if text in scores else worst_fit for text in texts])
            problem = replace(problem, fits=fits / fits.max())
        return problem.with_expected(expected).cover(question.request.n, gate)

    def _approved_replies(self, question: Question, approved: Approved, context: FilterContext) -> Answer:
        request = question.request
        retrieved = self._retrieve(question)
        rows = approved.rows_beginning_with(request.prefix)
        overlaps = ngram_overlaps([approved.ngrams[row] for row in rows], retrieved.targets)
        # The network reads the replies scrubbed, and the agent sees them as the list spells them.
        problem = CoverProblem([approved.scrubbed[row] for row in rows], overlaps, retrieved.weights)
        scores = self._network_scores(question, problem)
        problem = problem.with_expected({text: score.probability for text, score in scores.items()})
        problem = replace(problem, texts=[approved.replies[row] for row in rows])
        gate = Gate(problem.texts, context, question.shown)
        if request.like:
            return problem.nearest(request.like, request.n, gate)

        # A reply that answers the customer by its meaning becomes a target itself, since the log may lack it.
        explained = np.einsum("ct,t->c", problem.overlaps, problem.weights).max(initial=0.0)
        chances = (1 - explained) * approved.chances(question.situation)[rows]
        by_meaning = largest(chances, request.n + len(request.others))
        is_same_reply = np.arange(len(rows))[:, None] == by_meaning
        return problem.with_targets(is_same_reply, chances[by_meaning]).cover(request.n, gate, pads=True)

    def _completions(self, question: Question, context: FilterContext) -> Answer:
        request = question.request
        situation = question.situation
        typed, unfinished = split_unfinished_word(situation.reply, self._memory.phrases)
        network = None
        if self._engine and question.settings.typing_share:
            tree = self._engine.tree(self._context_tokens(situation.turns), self._recent_tokens(typed))
            network = NetworkWords(self._spellings, tree)
        completer = Completer(self._next_words(situation.turns), network, question.settings.typing_share)

        # A completion is written out only when it is read, by the loop or by the gate.
        completions, for_gate = tee(completer.completions(typed, unfinished, request.n + len(request.others)))
        gate = Gate((situation.reply + rest for rest, _ in for_gate), context, question.shown)
        suggestions = []
        for rest, probability in completions:
            if reply := gate.admit(situation.reply + rest):
                suggestions.append(Suggestion(reply, probability))
            if len(suggestions) == request.n:
                break
        if not suggestions:
            return Answer(reason=gate.reason or NO_REPLY)
        return Answer(suggestions, kinds=[Kind(suggestion.score, suggestion.text) for suggestion in suggestions])

    def _retrieve(self, question: Question) -> _Retrieved:
        memory = self._memory
        turns = question.situation.turns
        similarities = memory.similarities(turns)
        if question.request.like:
            similarities = similarities + _EXAMPLE_WEIGHT * memory.ngram_recall(question.situation.reply)
        neighbours = largest(similarities, _CANDIDATE_NEIGHBOURS)
        neighbours = neighbours[np.isfinite(similarities[neighbours])]

        nearest = neighbours[:_TARGET_NEIGHBOURS]
        closeness = np.exp((similarities[nearest] - similarities[nearest[0]]) / _TEMPERATURE)
        replies, reply_indices = np.unique(memory.replies[nearest], return_inverse=True)
        weights = np.bincount(reply_indices, closeness) / closeness.sum()

        with_repeats = np.concatenate([memory.drafts_of[reply] for reply in memory.replies[neighbours].tolist()])
        drafts = list(dict.fromkeys(with_repeats.tolist()))
        if turns[-1].speaker == ASSISTANT:  # a follow-up draws only on the sentences that the agent has not just sent
            drafts = [draft for draft in drafts if not memory.repeats(draft, turns[-1].text)]
        return _Retrieved([memory.ngrams(reply) for reply in replies.tolist()], weights, drafts)

    def _network_scores(self, question: Question, problem: CoverProblem, first: Sequence[str] = ()) -> dict[str, Score]:
        """The scores of the `first` texts, and then of the best candidates. There are none without scoring."""
        if not (self._engine and question.settings.scoring and problem.texts):
            return {}
        best = problem.best_texts(_MAX_RESCORED + len(question.request.others))
        texts = list(dict.fromkeys([*first, *best]))
        tree = self._engine.tree(self._context_tokens(question.situation.turns))
        scores = score_replies(tree, [self._model.tokenizer.encode(text) for text in texts])
        return dict(zip(texts, scores, strict=False))

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings(self._memory.phrases, self._model.tokenizer)

    def _recent_tokens(self, typed: str) -> list[int]:
        """The typed tokens that the network reads.

        A reply that outgrows its limit loses its beginning in large steps, so that most keystrokes reuse its cache.
        """
        tokens = self._model.tokenizer.tokens_of(f" {typed}".rstrip())
        limit = self._model.config.recipe.backbone.reply_tokens
        step = limit // 2 + 1
        excess = max(len(tokens) - limit, 0)
        return tokens[step * math.ceil(excess / step) :]
