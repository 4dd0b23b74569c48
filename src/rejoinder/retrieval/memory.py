"""`Memory`: for each reply that a team sent, a vector of its context, its common phrases and its common sentences."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cache, cached_property
from itertools import pairwise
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

_LANGUAGE_TURNS = 8  # the most recent ones, which may show the customer's language
_VOTING_TEMPERATURE = 0.05  # of similarities, when exchanges vote on the language
_TYPING_TEMPERATURE = 0.15  # of similarities, when exchanges are weighted for completions
_TYPING_FLOOR = 0.1  # what a reply to the least similar conversation weighs, beside the average's 1


def ngram_counts(text: str) -> list[int]:
    """How many different runs of one, two and three words a text has."""
    keys = [piece.key for piece in pieces(text)[:-1]]
    return [len(set(keys)), len(set(pairwise(keys))), len(set(zip(keys, keys[1:], keys[2:], strict=False)))]


@dataclass(frozen=True, eq=False)
class Memory:
    """An exchange is a context with its reply. A draft is some of a reply's sentences, all common, that can be sent.

    The texts are first the drafts and then the different replies. Only a draft's words are kept in their order.
    The names of the fields are the keys under which they are stored.
    """

    sentences: list[str]
    languages: list[str]
    phrases: Phrases
    terms: Terms
    projection: np.ndarray  # [terms, vector size]
    # For each exchange
    vectors: np.ndarray
    stages: np.ndarray
    spoken: np.ndarray  # the index of its language
    replies: np.ndarray  # the index of its reply among the texts
    # For each text
    mentions: Ragged  # the phrases that it has
    ngram_counts: np.ndarray  # [texts, 3], rare ones included
    drafts_of: Ragged  # the drafts that were cut from it
    # For each draft
    drafts: Ragged  # the indices of its sentences

    @property
    def is_whole_reply(self) -> np.ndarray:
        """Whether each exchange has a whole reply. A follow-up is only the end of another one."""
        return self.stages != Stage.FOLLOW_UP

    @property
    def reply_count(self) -> int:
        return int(np.count_nonzero(self.is_whole_reply))

    @cached_property
    def draft_text(self) -> Callable[[int], str]:
        """A cached function from a draft's index to its text."""
        return cache(lambda draft: joined(self._sentences_of(draft)))

    def repeats(self, draft: int, said: str) -> bool:
        """Whether a draft has any sentence of what was said."""
        return not _sentence_keys(said).isdisjoint(map(sentence_key, self._sentences_of(draft)))

    def _sentences_of(self, draft: int) -> list[str]:
        return [self.sentences[index] for index in self.drafts[draft].tolist()]

    def similarities(self, turns: Sequence[Turn]) -> np.ndarray:
        """The similarity of each exchange to a conversation.

        It is minus infinity for an exchange of another stage or language, unless that would leave none.
        """
        indices, values = self.terms.tf_idf(features(turns, ASSISTANT))
        # einsum avoids BLAS, whose threads would go on spinning while a network needs the cores.
        query = as_vectors(np.einsum("t,ts->s", values, self.projection[indices].astype(np.float32)))
        similarities = np.einsum("es,s->e", self._vectors, query)
        similarities = _restricted(similarities, self.stages == stage_of(turns, ASSISTANT))
        if len(self.languages) > 1:
            similarities = _restricted(similarities, self.spoken == self._language_index(turns, similarities))
        return similarities

    def _language_index(self, turns: Sequence[Turn], similarities: np.ndarray) -> int:
        """The customer's last turn in one of the log's languages decides, or else the most similar exchanges do."""
        for turn in reversed(turns[-_LANGUAGE_TURNS:]):
            if turn.speaker == ASSISTANT:
                continue
            language = language_of(turn.text)
            if language != UNKNOWN and language in self.languages:
                return self.languages.index(language)
        votes = np.exp((similarities - similarities.max()) / _VOTING_TEMPERATURE)
        return int(np.bincount(self.spoken, votes).argmax())

    def next_words(self, turns: Sequence[Turn]) -> NextWords:
        """A model of the reply's next word. Every reply counts a little, and those to similar conversations more."""
        similarities = self.similarities(turns)
        closeness = np.exp((similarities - similarities.max()) / _TYPING_TEMPERATURE)
        is_whole = self.is_whole_reply
        exchange_weights = closeness * is_whole.sum() / closeness.sum() + np.where(is_whole, _TYPING_FLOOR, 0)
        text_weights = np.bincount(self.replies, exchange_weights, len(self.mentions))
        return NextWords(self.phrases, self.mentions.values, text_weights[self._text_of_mention])

    def ngrams(self, text: int) -> Ngrams:
        """The n-grams of one of the memory's own texts."""
        return Ngrams(tuple(of_size[text] for of_size in self._ngrams), self.ngram_counts[text].tolist())

    def ngrams_of(self, texts: Sequence[str]) -> list[Ngrams]:
        """The n-grams of new texts, to be compared with the memory's own."""
        by_size = self.phrases.ngrams(self.phrases.mentions(texts))
        return [
            Ngrams(tuple(of_size[row] for of_size in by_size), ngram_counts(text)) for row, text in enumerate(texts)
        ]

    def ngram_recall(self, text: str) -> np.ndarray:
        """For each exchange, the share of a text's words and pairs of words that its reply has."""
        (ngrams,) = self.ngrams_of([text])
        shares = np.zeros(len(self.mentions))
        for wanted, own in zip(ngrams.members[:2], self._ngrams[:2], strict=True):
            match_counts = np.bincount(own.row_indices(), np.isin(own.values, wanted), len(own))
            shares += match_counts / max(2 * len(wanted), 1)
        return shares[self.replies]

    @cached_property
    def _vectors(self) -> np.ndarray:
        return self.vectors.astype(np.float32)

    @cached_property
    def _text_of_mention(self) -> np.ndarray:
        return self.mentions.row_indices()

    @cached_property
    def _ngrams(self) -> list[Ragged]:
        return self.phrases.ngrams(self.mentions)

    def stored(self) -> tuple[str, dict[str, np.ndarray]]:
        """All the memory's text as JSON, for a person to check, and its arrays by name."""
        texts = {
            "sentences": self.sentences,
            "languages": self.languages,
            "words": self.phrases.words,
            "spellings": self.phrases.spellings,
        }
        arrays = _array_fields(self)
        for part in ("phrases", "terms", "mentions", "drafts_of", "drafts"):
            for name, array in _array_fields(getattr(self, part)).items():
                arrays[f"{part}.{name}"] = array
        return json.dumps(texts, ensure_ascii=False, indent=0), arrays

    @classmethod
    def restore(cls, text_json: bytes, arrays: dict[str, np.ndarray]) -> Self:
        """The inverse of `stored`."""
        texts = json.loads(text_json)
        parts = defaultdict[str, dict[str, Any]](dict)
        for key, array in arrays.items():
            part, _, name = key.rpartition(".")
            parts[part][name] = array
        parts[""].pop("aptness", None)  # an array of format 5 that nothing reads
        return cls(
            sentences=texts["sentences"],
            languages=texts["languages"],
            phrases=Phrases(texts["words"], [Piece(*spelling) for spelling in texts["spellings"]], **parts["phrases"]),
            terms=Terms(**parts["terms"]),
            mentions=Ragged(**parts["mentions"]),
            drafts_of=Ragged(**parts["drafts_of"]),
            drafts=Ragged(**parts["drafts"]),
            **parts[""],
        )


@cached_by_text
def _sentence_keys(text: str) -> frozenset[str]:
    return frozenset(map(sentence_key, Boundaries().sentences(text)))


def _restricted(similarities: np.ndarray, is_wanted: np.ndarray) -> np.ndarray:
    """Set the unwanted similarities to minus infinity, unless no other would be left."""
    restricted = np.where(is_wanted, similarities, -np.inf)
    return restricted if np.isfinite(restricted).any() else similarities


def _array_fields(instance: Any) -> dict[str, np.ndarray]:
    values = {field.name: getattr(instance, field.name) for field in fields(instance)}
    return {name: np.ascontiguousarray(value) for name, value in values.items() if isinstance(value, np.ndarray)}
