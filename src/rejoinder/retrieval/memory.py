"""`Memory`: for each reply that a team sent, a vector of its context, its common phrases and its common sentences."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cache, cached_property
from typing import Any, Self

import numpy as np

from rejoinder.dialogues.dialogue import ASSISTANT, Turn
from rejoinder.retrieval.contexts import Stage, Terms, as_vectors, features, stage_of
from rejoinder.retrieval.phrases import NextWords, Phrases
from rejoinder.retrieval.ragged import Ragged
from rejoinder.text.caching import cached_by_text
from rejoinder.text.language import UNKNOWN, language_of
from rejoinder.text.sentences import Boundaries, Piece, joined, pieces, sentence_key
from rejoinder.text.set_choice import Ngrams

_TELLING_TURNS = 8
_VOTING_TEMPERATURE = 0.05  # of similarities
_TYPING_TEMPERATURE = 0.15  # of similarities
_TYPING_FLOOR = 0.1  # what a reply to the least similar conversation weighs, beside the average's 1


def ngram_counts(text: str) -> list[int]:
    """How many different runs of one, two and three words it has."""
    keys = [piece.key for piece in pieces(text)[:-1]]
    return [len(set(zip(*(keys[skip:] for skip in range(size)), strict=False))) for size in (1, 2, 3)]


@dataclass(frozen=True, eq=False)
class Memory:
    """An exchange is a context with its reply. A draft is some of a reply's sentences, all common, that can be sent."""

    sentences: list[str]
    languages: list[str]
    phrases: Phrases
    terms: Terms
    projection: np.ndarray  # [terms, size]
    # For each exchange
    vectors: np.ndarray
    stages: np.ndarray
    spoken: np.ndarray  # its language's place among the languages
    replies: np.ndarray  # its place among the texts
    # For each text: first the drafts, then the different replies
    mentions: Ragged  # of phrases
    ngram_counts: np.ndarray  # [texts, 3], rare ones included
    drafts_of: Ragged
    # For each draft
    drafts: Ragged  # its sentences
    aptness: np.ndarray  # up to 1, for one that stands well by itself

    @property
    def reply_count(self) -> int:
        """Of whole replies. A follow-up is the end of another."""
        return int(np.count_nonzero(self.stages != Stage.FOLLOW_UP))

    @cached_property
    def draft_text(self) -> Callable[[int], str]:
        return cache(lambda draft: joined(self.sentences[index] for index in self.drafts[draft].tolist()))

    def repeats(self, draft: int, said: str) -> bool:
        """Whether it has a sentence of that text."""
        return not _sentence_keys(said).isdisjoint(
            sentence_key(self.sentences[each]) for each in self.drafts[draft].tolist()
        )

    def similarities(self, turns: Sequence[Turn]) -> np.ndarray:
        """Of each exchange to a conversation. Minus infinity for another stage or language, unless all have one."""
        places, values = self.terms.weighted(features(turns, ASSISTANT))
        # Not by BLAS, whose threads would go on spinning while a network needs the cores.
        query = as_vectors(np.einsum("t,ts->s", values, self.projection[places].astype(np.float32)))
        found = np.einsum("es,s->e", self._vectors, query)
        found = _only(found, self.stages == stage_of(turns, ASSISTANT))
        return _only(found, self.spoken == self._language(turns, found)) if len(self.languages) > 1 else found

    def _language(self, turns: Sequence[Turn], similarities: np.ndarray) -> int:
        """That of the customer's last turn that shows one of the log's, or else of the most similar exchanges."""
        for turn in reversed(turns[-_TELLING_TURNS:]):
            language = language_of(turn.text) if turn.speaker != ASSISTANT else UNKNOWN
            if language != UNKNOWN and language in self.languages:
                return self.languages.index(language)
        closeness = np.exp((similarities - similarities.max()) / _VOTING_TEMPERATURE)
        return int(np.bincount(self.spoken, closeness).argmax())

    def next_words(self, turns: Sequence[Turn]) -> NextWords:
        """Every reply counts a little, and those to similar conversations far more."""
        similarities = self.similarities(turns)
        closeness = np.exp((similarities - similarities.max()) / _TYPING_TEMPERATURE)
        is_whole = self.stages != Stage.FOLLOW_UP  # a follow-up is the end of another reply
        weights = closeness * is_whole.sum() / closeness.sum() + np.where(is_whole, _TYPING_FLOOR, 0)
        by_text = np.bincount(self.replies, weights, len(self.mentions))
        return NextWords(self.phrases, self.mentions.values, by_text[self._mentioned_by])

    def ngrams(self, text: int) -> Ngrams:
        return Ngrams(tuple(of_size[text] for of_size in self._ngrams), self.ngram_counts[text].tolist())

    def ngrams_of(self, texts: Sequence[str]) -> list[Ngrams]:
        """Of new texts, to be compared with the memory's own."""
        found = self.phrases.ngrams(self.phrases.mentions(texts))
        return [Ngrams(tuple(of_size[row] for of_size in found), ngram_counts(text)) for row, text in enumerate(texts)]

    def shares_held(self, text: str) -> np.ndarray:
        """For each exchange, the share of a text's words and pairs of words that its reply has."""
        shares = np.zeros(len(self.mentions))
        for wanted, held in zip(self.ngrams_of([text])[0].members[:2], self._ngrams, strict=False):
            shares += np.bincount(held.owners(), np.isin(held.values, wanted), len(held)) / max(2 * len(wanted), 1)
        return shares[self.replies]

    @cached_property
    def _vectors(self) -> np.ndarray:
        return self.vectors.astype(np.float32)

    @cached_property
    def _mentioned_by(self) -> np.ndarray:
        return self.mentions.owners()

    @cached_property
    def _ngrams(self) -> list[Ragged]:
        return self.phrases.ngrams(self.mentions)

    def stored(self) -> tuple[str, dict[str, np.ndarray]]:
        """All its text as JSON, for a person to check, and its arrays by name."""
        texts = {
            "sentences": self.sentences,
            "languages": self.languages,
            "words": self.phrases.words,
            "spellings": self.phrases.spellings,
        }
        arrays = _arrays(self)
        for name in ("phrases", "terms", "mentions", "drafts_of", "drafts"):
            arrays |= {f"{name}.{key}": array for key, array in _arrays(getattr(self, name)).items()}
        return json.dumps(texts, ensure_ascii=False, indent=0), arrays

    @classmethod
    def restore(cls, listed: bytes, arrays: dict[str, np.ndarray]) -> Self:
        def part(name: str) -> dict[str, Any]:
            return {key.rpartition(".")[2]: array for key, array in arrays.items() if key.rpartition(".")[0] == name}

        texts = json.loads(listed)
        return cls(
            sentences=texts["sentences"],
            languages=texts["languages"],
            phrases=Phrases(texts["words"], [Piece(*each) for each in texts["spellings"]], **part("phrases")),
            terms=Terms(**part("terms")),
            mentions=Ragged(**part("mentions")),
            drafts_of=Ragged(**part("drafts_of")),
            drafts=Ragged(**part("drafts")),
            **part(""),
        )


@cached_by_text
def _sentence_keys(text: str) -> frozenset[str]:
    return frozenset(map(sentence_key, Boundaries().sentences(text)))


def _only(similarities: np.ndarray, is_wanted: np.ndarray) -> np.ndarray:
    kept = np.where(is_wanted, similarities, -np.inf)
    return kept if np.isfinite(kept).any() else similarities


def _arrays(holder: Any) -> dict[str, np.ndarray]:
    values = {field.name: getattr(holder, field.name) for field in fields(holder)}
    return {name: np.ascontiguousarray(value) for name, value in values.items() if isinstance(value, np.ndarray)}
