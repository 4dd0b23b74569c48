"""The runs of words that several customers were sent, as a trie, and an n-gram model of the next word on top of it."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from rejoinder.dialogues.customers import FOR_A_PHRASE, common, customers_sharing
from rejoinder.retrieval.ragged import Ragged
from rejoinder.text.placeholders import has_gap
from rejoinder.text.sentences import Piece, ends_sentence, pieces
from rejoinder.text.words import NGRAM_WEIGHTS

# The marks of a reply's end and start are words, and so also phrases of one word.
END = 0
START = 1
NONE = -1  # in place of a word or a phrase that the trie lacks
_MARKS = ["", " "]  # the keys of END and START, which sort before all others
_MAX_WORDS = 8  # of a phrase

_OUT_OF_PLACE = 0.25  # what is left of the probability of a word that usually stands elsewhere in a sentence
_DISCOUNT = 0.5  # of a phrase's uses
_ESCAPE = 2.0  # uses' worth of probability that each different continuation leaves to a shorter history


@dataclass(frozen=True, eq=False)
class Phrases:
    """A trie of phrases in flat arrays.

    A phrase's id is its index in the arrays. Shorter phrases come first, so a word and its phrase have the same id.
    A phrase's parent is the phrase without its last word, and is NONE for a single word.
    """

    words: list[str]  # their keys, sorted
    spellings: list[Piece]
    # For each phrase
    links: np.ndarray  # (its parent + 1) * the number of words + its last word, which is in rising order
    suffixes: np.ndarray  # the phrase without its first word, or NONE
    uses: np.ndarray
    spelt: np.ndarray  # the usual spelling of its last word, as an index into the spellings

    @classmethod
    def compile(cls, replies: Sequence[str], customers: Sequence[int]) -> Self:
        """Find the phrases that enough customers were sent. `customers` gives the one that each reply was sent to."""
        spellings, written = _number_pieces(replies)
        words = _common_words(spellings, written, customers)
        word_ids = {word: index for index, word in enumerate(words)}
        word_of_spelling = np.array([word_ids.get(piece.key, NONE) for piece in spellings], np.int64)
        customer_at = np.array(customers, np.int64)[written.row_indices()]
        links, suffixes, phrases_at = _grow_trie(word_of_spelling[written.values], customer_at, len(words))

        uses = np.zeros(len(links), np.int32)
        usual_spellings = np.zeros(len(links), np.int32)
        for phrase_at in phrases_at:
            is_phrase = phrase_at != NONE
            np.add.at(uses, phrase_at[is_phrase], 1)
            pairs = phrase_at[is_phrase] * len(spellings) + written.values[is_phrase]
            pairs, counts = np.unique(pairs, return_counts=True)
            phrase, spelling = np.divmod(pairs[counts.argsort(kind="stable")], len(spellings))
            usual_spellings[phrase] = spelling  # the last one stays, and that is the commonest
        used_spellings, spelt = np.unique(usual_spellings, return_inverse=True)
        return cls(
            words=words,
            spellings=[spellings[index] for index in used_spellings],
            links=links,
            suffixes=suffixes.astype(np.int32),
            uses=np.maximum(uses, 1),
            spelt=spelt.astype(np.int32),
        )

    @cached_property
    def word_ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}

    @cached_property
    def last_words(self) -> np.ndarray:
        return self.links % len(self.words)

    def parents(self, phrases: slice) -> np.ndarray:
        return self.links[phrases] // len(self.words) - 1

    @cached_property
    def first_children(self) -> np.ndarray:
        """The id of each phrase's first continuation. Its continuations lie between that entry and the next."""
        return self.links.searchsorted((np.arange(len(self.links) + 1) + 1) * len(self.words))

    @cached_property
    def by_length(self) -> list[slice]:
        """Where the phrases of one word lie, then those of two, and so on."""
        levels = [slice(0, len(self.words))]
        while levels[-1].stop < len(self.links):
            start = levels[-1].stop
            levels.append(slice(start, int(self.first_children[start])))
        return levels

    @cached_property
    def continuation_shares(self) -> np.ndarray:
        """Kneser and Ney's continuation count of each phrase, as a share of its uses."""
        longer = slice(len(self.words), None)
        explained = np.bincount(self.suffixes[longer], self.uses[longer] - 1, len(self.links))
        return 1 - explained / self.uses

    @cached_property
    def position_fits(self) -> dict[bool | None, np.ndarray]:
        """How well each phrase's last word suits a sentence's opening (True), its inside (False), or either (None)."""
        spelling_opens = np.array(
            [ends_sentence("word" + piece.closing.strip()) or "\n" in piece.opening for piece in self.spellings]
        )
        usually_opens = spelling_opens[self.spelt]
        return {
            True: np.where(usually_opens, 1.0, _OUT_OF_PLACE),
            False: np.where(usually_opens, _OUT_OF_PLACE, 1.0),
            None: np.ones(len(self.links)),
        }

    def words_beginning(self, letters: str) -> slice:
        """The ids of the words that begin with these letters."""
        first = bisect_left(self.words, letters, lo=len(_MARKS))
        return slice(first, bisect_left(self.words, letters + "\U0010ffff", lo=first))

    def endings(self, phrase: int) -> Iterator[int]:
        """The phrase itself, and then what is left as its first words are dropped."""
        while phrase != NONE:
            yield phrase
            phrase = self.suffixes.item(phrase)

    def histories(self, phrase: int) -> list[int]:
        """The phrase's endings that have a continuation, longest first."""
        children = self.first_children
        return [ending for ending in self.endings(phrase) if children[ending] < children[ending + 1]]

    def after(self, phrase: int, word: int) -> int:
        """The longest phrase that a text ends with, from the one that it ended with before this word."""
        if word == NONE:
            return NONE
        for ending in self.endings(phrase):
            link = (ending + 1) * len(self.words) + word
            index = int(self.links.searchsorted(link))
            if index < len(self.links) and self.links.item(index) == link:
                return index
        return word

    def ending_of(self, text: Sequence[Piece]) -> int:
        """The longest phrase that the beginning of a reply ends with."""
        phrase = START
        for piece in text[-_MAX_WORDS:]:
            phrase = self.after(phrase, self.word_ids.get(piece.key, NONE))
        return phrase

    def mentions(self, texts: Sequence[str]) -> Ragged:
        """For each text, the longest phrase that ends at each of its words. Sorting them hides their order."""
        word_ids = self.word_ids
        written = Ragged.of([[START, *(word_ids.get(piece.key, NONE) for piece in pieces(text))] for text in texts])
        word_at = written.values.astype(np.int64)
        phrase_at = word_at
        longest = word_at
        for _ in self.by_length[1:]:
            phrase_at = _indices_in(self.links, _extended_links(phrase_at, word_at, len(self.words)))
            longest = np.maximum(longest, phrase_at)
        is_phrase = longest != NONE
        return Ragged.from_row_indices(longest[is_phrase], written.row_indices()[is_phrase], len(texts))

    def uses_in(self, mentioned: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """For each phrase, the weight of the mentions that end with it."""
        uses = np.bincount(mentioned, weights, len(self.links))
        for level in reversed(self.by_length[1:]):
            uses[: level.start] += np.bincount(self.suffixes[level], uses[level], level.start)
        return uses

    def ngrams(self, mentions: Ragged) -> list[Ragged]:
        """Each text's different phrases of one word, of two and of three, less those with its start or its end."""
        phrase_count = len(self.links)
        endings = mentions.values.astype(np.int64)
        text_indices = mentions.row_indices()
        longest_first = []
        for length in range(_MAX_WORDS, 0, -1):
            is_this_long = self._lengths[endings] == length
            if length <= len(NGRAM_WEIGHTS):
                wanted = is_this_long & self._is_unmarked[endings]
                pairs = np.unique(text_indices[wanted] * phrase_count + endings[wanted])
                texts, phrases = np.divmod(pairs, phrase_count)
                longest_first.append(Ragged(phrases, texts.searchsorted(np.arange(len(mentions) + 1))))
            endings = np.where(is_this_long, self.suffixes[endings], endings)
        return longest_first[::-1]

    @cached_property
    def _lengths(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.by_length)) + 1, [level.stop - level.start for level in self.by_length])

    @cached_property
    def _is_unmarked(self) -> np.ndarray:
        """Whether each phrase has neither START nor END."""
        is_unmarked = ~np.isin(self.last_words, (START, END))
        for level in self.by_length[1:]:
            is_unmarked[level] &= is_unmarked[self.parents(level)]
        return is_unmarked

    def spelling_counts(self) -> Counter[tuple[int, str, str]]:
        """About how often each word has each opening and spelling, by the phrases of one and two words."""
        counts = Counter[tuple[int, str, str]]()
        short_phrase_count = max(level.stop for level in self.by_length[:2])
        for phrase in range(len(_MARKS), short_phrase_count):
            _, opening, word = self.spellings[self.spelt[phrase]]
            if word:
                counts[self.last_words.item(phrase), opening, word] += self.uses.item(phrase)
        return counts


class NextWords:
    """Interpolated Kneser-Ney, with each use of a phrase weighted by how like this conversation its own was."""

    def __init__(self, phrases: Phrases, mentioned: np.ndarray, weights: np.ndarray) -> None:
        """`weights` has an entry for each of the `mentioned` phrases, and is 1 for an average reply."""
        self.phrases = phrases
        self._weighted_uses = phrases.uses_in(mentioned, weights)
        word_count = len(phrases.words)
        continuation_counts = phrases.continuation_shares[:word_count] * phrases.uses[:word_count]
        continuation_counts[START] = 0
        self._unigram_probs = continuation_counts / continuation_counts.sum()

    def after(self, phrase: int, opens_sentence: bool | None = None) -> np.ndarray:
        """The probability of each word. Phrases ignore punctuation, so it helps to know if a sentence has ended."""
        phrases = self.phrases
        histories = [history for history in phrases.histories(phrase) if self._weighted_uses[history]]
        fits = phrases.position_fits[opens_sentence]
        # The fit counts twice here, since no history speaks for these words.
        probs = self._unigram_probs * fits[: len(phrases.words)] ** 2
        for history in reversed(histories):
            following = slice(phrases.first_children[history], phrases.first_children[history + 1])
            history_uses = self._weighted_uses[history]
            uses = self._weighted_uses[following]
            unshared_uses = max(history_uses - uses.sum(), 0.0)  # of what followed it for one customer only
            if history != histories[0]:
                uses = uses * phrases.continuation_shares[following]
            mean_weight = history_uses / phrases.uses[history]
            total = uses.sum() + unshared_uses + _ESCAPE * len(uses) * mean_weight**0.5
            discounted = fits[following] * uses * (1 - _DISCOUNT / phrases.uses[following]) / total
            probs *= 1 - discounted.sum()
            probs[phrases.last_words[following]] += discounted
        return probs


def _number_pieces(replies: Sequence[str]) -> tuple[list[Piece], Ragged]:
    """The different pieces of the replies, and each reply as indices into them, beginning with the mark of START."""
    start = Piece("", "", _MARKS[START])
    indices: dict[Piece, int] = {}
    rows = []
    for reply in replies:
        rows.append([indices.setdefault(piece, len(indices)) for piece in (start, *pieces(reply))])
    return list(indices), Ragged.of(rows)


def _common_words(spellings: Sequence[Piece], written: Ragged, customers: Sequence[int]) -> list[str]:
    """The keys of the marks and of the words that enough customers were sent, sorted."""
    words_by_customer = defaultdict[int, set[str]](set)
    for index, customer in enumerate(customers):
        words_by_customer[customer].update(spellings[spelling].key for spelling in written[index].tolist())
    words = [word for word in common(words_by_customer.values(), FOR_A_PHRASE) if not has_gap(word)]
    return sorted({*_MARKS, *words})


def _grow_trie(
    word_at: np.ndarray, customer_at: np.ndarray, word_count: int
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Add the common phrases one length at a time, from the word and the customer at each position of all replies.

    It returns their links, their suffixes, and for each length the phrase that ends at each position.
    """
    links = [np.arange(word_count)]
    suffixes = [np.full(word_count, NONE)]
    phrases_at = [word_at]
    phrase_count = word_count
    for _ in range(1, _MAX_WORDS):
        shorter_at = phrases_at[-1]
        link_at = _extended_links(shorter_at, word_at, word_count)
        distinct, customer_counts = customers_sharing(link_at, customer_at)
        kept = distinct[(customer_counts >= FOR_A_PHRASE) & (distinct != NONE)]
        index_at = _indices_in(kept, link_at)
        is_kept = index_at != NONE
        kept_suffixes = np.zeros(len(kept), np.int64)
        kept_suffixes[index_at[is_kept]] = shorter_at[is_kept]

        links.append(kept)
        suffixes.append(kept_suffixes)
        phrases_at.append(np.where(is_kept, index_at + phrase_count, NONE))
        phrase_count += len(kept)
    return np.concatenate(links), np.concatenate(suffixes), phrases_at


def _extended_links(phrase_at: np.ndarray, word_at: np.ndarray, word_count: int) -> np.ndarray:
    """At each position in some replies, the link of the phrase that ended one word earlier, with this word added."""
    parent_at = np.roll(phrase_at, 1)
    is_broken = (parent_at == NONE) | (word_at == NONE) | (word_at == START)
    return np.where(is_broken, NONE, (parent_at + 1) * word_count + word_at)


def _indices_in(rising: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The index of each wanted value in a sorted array, or NONE."""
    indices = rising.searchsorted(wanted)
    padded = np.append(rising, NONE - 1)  # for indices past the end, with a value that is never wanted
    return np.where(padded[indices] == wanted, indices, NONE)
