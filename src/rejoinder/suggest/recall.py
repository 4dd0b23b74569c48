"""Answering from the memory, with the network's help where validation found that it helps.

The replies to similar conversations stand for what the true reply may be. Their common sentences are the candidates,
and those that together match the most of them are shown.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from rejoinder.corpus.privacy.placeholders import has_gap
from rejoinder.corpus.set_choice import Ngrams, greedy_cover, largest, ngram_overlaps, overlap_matrix
from rejoinder.corpus.stance import Stance, stance
from rejoinder.corpus.words import likeness
from rejoinder.engine.interface import Engine
from rejoinder.memory.memory import Memory
from rejoinder.store.folder import Model
from rejoinder.suggest.answers import NO_REPLY, Answer
from rejoinder.suggest.approved import Approved
from rejoinder.suggest.choice import Suggestion
from rejoinder.suggest.completion import Completer, last_word_apart
from rejoinder.suggest.filters import Gate
from rejoinder.suggest.network_words import NetworkWords, Spellings
from rejoinder.suggest.pool import Candidate, Kind
from rejoinder.suggest.question import Question
from rejoinder.suggest.scoring import Score, score_replies

_TARGETS, _SOURCES = 100, 200  # of the most similar exchanges: those whose replies are matched, and are candidates
_TEMPERATURE = 0.1  # of similarities
_NEGLIGIBLE = 2e-4  # a reply that adds less overlap would only be padding
_EXAMPLE_WEIGHT = 1.0  # of a reply's likeness to an example, beside its context's similarity
_SCORED, _WRITTEN_SCORED = 24, 6  # the most of the memory's candidates and of the network's own
_NETWORK_SHARE = 0.8  # of the probability that it gives to particular replies, as their weight among the targets
_VARIETY = 1.0
_NOTABLE = 0.01  # the share of replies that a stance must have, almost word for word, to be owed a place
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
        kinds = list[Kind]()
        if question.approved:
            chosen, kinds = self._approved(question, question.approved, gate)
        elif question.request.prefix:
            chosen = self._completions(question, gate)
            kinds = [Kind(suggestion.score, suggestion.text) for suggestion in chosen]
        else:
            chosen, kinds = self._replies(question, written, gate)
        return Answer(chosen, kinds=kinds) if chosen else Answer(reason=gate.reason or NO_REPLY)

    def _replies(self, question: Question, written: list[Candidate], gate: Gate) -> tuple[list[Suggestion], list[Kind]]:
        """Whole replies. The network's `written` ones are candidates too, and targets as far as it expects them."""
        memory, targets = self._memory, self._targets(question)
        drafts = {memory.draft_text(draft): draft for draft in targets.drafts}
        expected = {
            candidate.text: math.exp(candidate.log_prob) for candidate in written if not has_gap(candidate.text)
        }
        new = [text for text in expected if text not in drafts]
        texts = [*drafts, *new]
        overlaps = ngram_overlaps([*map(memory.ngrams, drafts.values()), *memory.ngrams_of(new)], targets.ngrams)
        fits = np.concatenate([memory.aptness[list(drafts.values())], np.ones(len(new))])
        if self._engine and question.settings.scoring and drafts and not question.request.like:
            scores = self._scores(self._engine, question, texts, overlaps * fits[:, None], targets.weights, expected)
            expected = {texts[row]: score.probability for row, score in scores.items()} | expected
            best = max(score.fit for score in scores.values())
            unscored = min(score.fit for score in scores.values())
            fits *= [(scores[row].fit if row in scores else unscored) / best for row in range(len(texts))]
        weights = targets.weights
        if expected:
            overlaps = np.hstack([overlaps, overlap_matrix(texts, list(expected))])
            own = _NETWORK_SHARE * np.array(list(expected.values())) / max(sum(expected.values()), 1)
            weights = np.concatenate([weights * (1 - own.sum()), own])
        if example := question.request.like:
            gate.rule_out(example)
            nearness = np.array([likeness(text, question.situation.reply) for text in texts])
            return _nearest(question, texts, nearness, overlaps, weights, gate)
        return _covering(question, texts, overlaps, weights, gate, fits)

    def _scores(
        self,
        engine: Engine,
        question: Question,
        texts: Sequence[str],
        overlaps: np.ndarray,
        weights: np.ndarray,
        written: Mapping[str, float],
    ) -> dict[int, Score]:
        """By their rows: of the likeliest few that the network wrote, and of the memory's best."""
        own = sorted(written, key=written.__getitem__, reverse=True)[:_WRITTEN_SCORED]
        best = islice(greedy_cover(overlaps, weights, variety=_VARIETY), _SCORED + len(question.request.others))
        rows = list(dict.fromkeys([*map(texts.index, own), *(row for row, _ in best)]))
        tree = engine.tree(self._context(question.situation.turns))
        return dict(
            zip(rows, score_replies(tree, [self._model.tokenizer.encode(texts[row]) for row in rows]), strict=False)
        )

    def _approved(self, question: Question, approved: Approved, gate: Gate) -> tuple[list[Suggestion], list[Kind]]:
        """Listed replies. One that answers the customer by its meaning is a target itself, as the log may lack it."""
        targets = self._targets(question)
        rows = approved.beginning_with(question.request.prefix)
        overlaps = ngram_overlaps([approved.ngrams[row] for row in rows], targets.ngrams)
        expected = np.einsum("ct,t->c", overlaps, targets.weights).max(initial=0.0)
        chances = (1 - expected) * approved.chances(question.situation)[rows]
        meant = [
            place for place in largest(chances, question.request.n + len(question.request.others)) if chances[place]
        ]
        itself = np.zeros((len(rows), len(meant)))
        itself[meant, range(len(meant))] = 1
        weights = np.concatenate([targets.weights * (1 - chances.sum()), chances[meant]])
        return _covering(
            question, [approved.replies[row] for row in rows], np.hstack([overlaps, itself]), weights, gate
        )

    def _completions(self, question: Question, gate: Gate) -> list[Suggestion]:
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
        return found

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
        return Targets(list(map(memory.ngrams, replies.tolist())), weights, list(dict.fromkeys(drafts.tolist())))

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings(self._memory.phrases, self._model.tokenizer)

    def _recent_tokens(self, typed: str) -> list[int]:
        """A reply that outgrows the network's limit loses its beginning in steps, so that the rest is reused."""
        tokens = self._model.tokenizer.tokens_of(f" {typed}".rstrip())
        room = self._model.config.recipe.backbone.reply_tokens
        step = room // 2 + 1
        return tokens[step * math.ceil(max(len(tokens) - room, 0) / step) :]


def _covering(
    question: Question,
    texts: Sequence[str],
    overlaps: np.ndarray,
    weights: np.ndarray,
    gate: Gate,
    fits: np.ndarray | float = 1.0,
) -> tuple[list[Suggestion], list[Kind]]:
    """The set that best matches the targets."""
    shown, owed = dict[int, str | None](), _notable_stances(texts, overlaps, weights)
    stances = list[Stance]()

    def accepts(row: int) -> bool:
        if stance(texts[row]) in stances and len(stances) + len(owed - set(stances)) >= question.request.n:
            return False
        shown[row] = gate.admit(texts[row])
        if shown[row]:
            stances.append(stance(texts[row]))
        return bool(shown[row])

    rows, chosen = list[int](), list[Suggestion]()
    for row, gain in islice(greedy_cover(overlaps, weights, accepts, _VARIETY, fits), question.request.n):
        if chosen and gain < _NEGLIGIBLE and not question.approved:
            break
        rows.append(row)
        chosen.append(Suggestion(str(shown[row]), gain))
    return sorted(chosen, key=lambda each: -each.score), _kinds(chosen, overlaps[rows], weights)


def _nearest(
    question: Question,
    texts: Sequence[str],
    nearness: np.ndarray,
    overlaps: np.ndarray,
    weights: np.ndarray,
    gate: Gate,
) -> tuple[list[Suggestion], list[Kind]]:
    admitted = (
        (row, shown) for row in (-nearness).argsort(kind="stable").tolist() if (shown := gate.admit(texts[row]))
    )
    nearest = dict(islice(admitted, question.request.n))
    chosen = [Suggestion(shown, float(nearness[row])) for row, shown in nearest.items()]
    return chosen, _kinds(chosen, overlaps[list(nearest)], weights)


def _kinds(chosen: Sequence[Suggestion], overlaps: np.ndarray, weights: np.ndarray) -> list[Kind]:
    """Each suggestion with the share of the targets that it matches best."""
    if not chosen:
        return []
    matched = overlaps.max(0) > 0
    shares = np.bincount(overlaps.argmax(0)[matched], weights[matched], len(chosen))
    kinds = (Kind(float(share), suggestion.text) for share, suggestion in zip(shares, chosen, strict=True))
    return sorted(kinds, key=lambda kind: -kind.probability)


def _notable_stances(texts: Sequence[str], overlaps: np.ndarray, weights: np.ndarray) -> set[Stance]:
    """Two ways of saying yes may share no word. A rarer no, or question, should still come before the second."""
    shares = defaultdict[Stance, float](float)
    if len(texts):
        for row, share in zip(overlaps.argmax(0).tolist(), weights * overlaps.max(0) ** 4, strict=True):
            shares[stance(texts[row])] += share
    return {each for each, share in shares.items() if share >= _NOTABLE}
