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

END, START = 0, 1  # as words, and as phrases of one word
NONE = -1
_MARKS = ["", " "]  # the keys of END and START, which sort before all others
_LONGEST = 8  # words

_OUT_OF_PLACE = 0.25  # what is left of the probability of a word that usually stands elsewhere in a sentence
_DISCOUNT = 0.5  # of a phrase's uses
_ESCAPE = 2.0  # uses' worth of probability that each different continuation leaves to a shorter history


@dataclass(frozen=True, eq=False)
class Phrases:
    """A phrase is known by its place in the arrays. Shorter ones come first, so a word's place is its own number."""

    words: list[str]  # their keys, sorted
    spellings: list[Piece]
    links: np.ndarray  # (1 + the phrase without its last word) * the number of words + its last word; rising
    suffixes: np.ndarray  # the phrase without its first word, or NONE
    uses: np.ndarray
    spelt: np.ndarray  # the usual spelling of its last word

    @classmethod
    def compile(cls, replies: Sequence[str], customers: Sequence[int]) -> Self:
        """`customers` gives the one that each reply was sent to."""
        spelling_ids: dict[Piece, int] = defaultdict(lambda: len(spelling_ids))
        start = Piece("", "", _MARKS[START])
        written = Ragged.of([[spelling_ids[piece] for piece in (start, *pieces(reply))] for reply in replies])
        spellings = list(spelling_ids)
        held = defaultdict[int, set[str]](set)
        for index, customer in enumerate(customers):
            held[customer].update(spellings[spelling].key for spelling in written[index].tolist())
        words = sorted({*_MARKS, *(word for word in common(held.values(), FOR_A_PHRASE) if not has_gap(word))})
        word_ids = {word: number for number, word in enumerate(words)}
        said = np.array([word_ids.get(piece.key, NONE) for piece in spellings], np.int64)[written.values]
        sent_to = np.array(customers, np.int64)[written.owners()]

        links, suffixes, ending_here = [np.arange(len(words))], [np.full(len(words), NONE)], [said]
        for _ in range(1, _LONGEST):
            shorter = ending_here[-1]
            longer = _links(shorter, said, len(words))
            distinct, counts = customers_sharing(longer, sent_to)
            kept = distinct[(counts >= FOR_A_PHRASE) & (distinct != NONE)]
            places = _places(kept, longer)
            suffixes.append(np.zeros(len(kept), np.int64))
            suffixes[-1][places[places != NONE]] = shorter[places != NONE]
            ending_here.append(np.where(places == NONE, NONE, places + sum(map(len, links))))
            links.append(kept)

        count = sum(map(len, links))
        uses, spelt = np.zeros(count, np.int32), np.zeros(count, np.int32)
        for phrases in ending_here:
            found = phrases != NONE
            pairs, times = np.unique(phrases[found] * len(spellings) + written.values[found], return_counts=True)
            phrase, spelling = np.divmod(pairs[times.argsort(kind="stable")], len(spellings))
            spelt[phrase] = spelling  # the last, and so the commonest, stays
            np.add.at(uses, phrases[found], 1)
        used, renumbered = np.unique(spelt, return_inverse=True)
        return cls(
            words=words,
            spellings=[spellings[index] for index in used],
            links=np.concatenate(links),
            suffixes=np.concatenate(suffixes).astype(np.int32),
            uses=np.maximum(uses, 1),
            spelt=renumbered.astype(np.int32),
        )

    @cached_property
    def word_ids(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words)}

    @cached_property
    def last_words(self) -> np.ndarray:
        return self.links % len(self.words)

    @cached_property
    def first_children(self) -> np.ndarray:
        """A phrase's continuations lie between its entry and the next."""
        return self.links.searchsorted((np.arange(len(self.links) + 1) + 1) * len(self.words))

    @cached_property
    def by_length(self) -> list[slice]:
        """Where the phrases of one word lie, then those of two, and so on."""
        found = [slice(0, len(self.words))]
        while found[-1].stop < len(self.links):
            found.append(slice(found[-1].stop, int(self.first_children[found[-1].stop])))
        return found

    @cached_property
    def novelty(self) -> np.ndarray:
        """Kneser and Ney's continuation count of each phrase, as a share of its uses."""
        longer = slice(len(self.words), None)
        explained = np.bincount(self.suffixes[longer], self.uses[longer] - 1, len(self.links))
        return 1 - explained / self.uses

    @cached_property
    def agreements(self) -> dict[bool | None, np.ndarray]:
        """How well each phrase's last word suits the opening of a sentence, the inside of one, or either."""
        opens = np.array(
            [ends_sentence("word" + piece.closing.strip()) or "\n" in piece.opening for piece in self.spellings]
        )
        known = {wanted: np.where(opens[self.spelt] == wanted, 1.0, _OUT_OF_PLACE) for wanted in (False, True)}
        return {None: np.ones(len(self.links)), False: known[False], True: known[True]}

    def words_beginning(self, letters: str) -> slice:
        first = bisect_left(self.words, letters, lo=len(_MARKS))
        return slice(first, bisect_left(self.words, letters + "\U0010ffff", lo=first))

    def endings(self, phrase: int) -> Iterator[int]:
        """Itself, and then what is left as its first words are dropped."""
        while phrase != NONE:
            yield phrase
            phrase = self.suffixes.item(phrase)

    def histories(self, phrase: int) -> list[int]:
        """Those of its endings that some phrase goes on from, longest first."""
        return [each for each in self.endings(phrase) if self.first_children[each] < self.first_children[each + 1]]

    def after(self, phrase: int, word: int) -> int:
        """The longest phrase that a text ends with, from the one that it ended with before this word."""
        for ending in self.endings(phrase) if word != NONE else ():
            link = (ending + 1) * len(self.words) + word
            place = int(self.links.searchsorted(link))
            if place < len(self.links) and self.links.item(place) == link:
                return place
        return word

    def ending_of(self, text: Sequence[Piece]) -> int:
        """The longest phrase that the beginning of a reply ends with."""
        phrase = START
        for piece in text[-_LONGEST:]:
            phrase = self.after(phrase, self.word_ids.get(piece.key, NONE))
        return phrase

    def mentions(self, texts: Sequence[str]) -> Ragged:
        """For each text, the longest phrase that ends at each of its words. Sorting them hides their order."""
        word_ids = self.word_ids
        written = Ragged.of([[START, *(word_ids.get(piece.key, NONE) for piece in pieces(text))] for text in texts])
        said = longest = ending_here = written.values.astype(np.int64)
        for _ in self.by_length[1:]:
            ending_here = _places(self.links, _links(ending_here, said, len(self.words)))
            longest = np.maximum(longest, ending_here)
        return Ragged.sorted_by_owner(longest[longest != NONE], written.owners()[longest != NONE], len(texts))

    def uses_in(self, mentioned: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """For each phrase, the weight of the mentions that end with it."""
        uses = np.bincount(mentioned, weights, len(self.links))
        for longer in reversed(self.by_length[1:]):
            uses[: longer.start] += np.bincount(self.suffixes[longer], uses[longer], longer.start)
        return uses

    def ngrams(self, mentions: Ragged) -> list[Ragged]:
        """Each text's different phrases of one word, of two and of three, less those with its start or its end."""
        count, found = len(self.links), []
        endings, owners = mentions.values.astype(np.int64), mentions.owners()
        for length in range(_LONGEST, 0, -1):
            is_this_long = self._lengths[endings] == length
            if length <= len(NGRAM_WEIGHTS):
                wanted = is_this_long & self._is_plain[endings]
                owner, phrase = np.divmod(np.unique(owners[wanted] * count + endings[wanted]), count)
                found.append(Ragged(phrase, owner.searchsorted(np.arange(len(mentions) + 1))))
            endings = np.where(is_this_long, self.suffixes[endings], endings)
        return found[::-1]

    @cached_property
    def _lengths(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.by_length)) + 1, [each.stop - each.start for each in self.by_length])

    @cached_property
    def _is_plain(self) -> np.ndarray:
        """Whether each phrase has neither START nor END."""
        is_plain = ~np.isin(self.last_words, (START, END))
        for longer in self.by_length[1:]:
            is_plain[longer] &= is_plain[self.links[longer] // len(self.words) - 1]
        return is_plain

    def spelling_counts(self) -> Counter[tuple[int, str, str]]:
        """About how often each word has each opening and spelling, by the phrases of one and two words."""
        found = Counter[tuple[int, str, str]]()
        for phrase in range(len(_MARKS), self.by_length[:2][-1].stop):
            _, opening, word = self.spellings[self.spelt[phrase]]
            if word:
                found[self.last_words.item(phrase), opening, word] += self.uses.item(phrase)
        return found


def _links(ending_here: np.ndarray, said: np.ndarray, word_count: int) -> np.ndarray:
    """At each place in some replies, the link of the phrase that ended one word earlier, with this word added."""
    before = np.roll(ending_here, 1)
    return np.where((before == NONE) | (said == NONE) | (said == START), NONE, (before + 1) * word_count + said)


def _places(rising: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    places = rising.searchsorted(wanted)
    return np.where(np.append(rising, NONE - 1)[places] == wanted, places, NONE)


class NextWords:
    """Interpolated Kneser-Ney, with each use of a phrase weighted by how like this conversation its own was."""

    def __init__(self, phrases: Phrases, mentioned: np.ndarray, weights: np.ndarray) -> None:
        """`weights` has an entry for each of the `mentioned` phrases, and is 1 for an average reply."""
        self.phrases = phrases
        self._uses = phrases.uses_in(mentioned, weights)
        single = (phrases.novelty * phrases.uses)[: len(phrases.words)].copy()
        single[START] = 0
        self._without_history = single / single.sum()

    def after(self, phrase: int, opens_sentence: bool | None = None) -> np.ndarray:
        """The probability of each word. Phrases ignore punctuation, so it helps to know if a sentence has ended."""
        phrases, children = self.phrases, self.phrases.first_children
        histories = [history for history in phrases.histories(phrase) if self._uses[history]]
        agreement = phrases.agreements[opens_sentence]
        shares = self._without_history * agreement[: len(phrases.words)] ** 2  # nothing else speaks for these
        for history in reversed(histories):
            following = slice(children[history], children[history + 1])
            uses = self._uses[following]
            unshared = max(self._uses[history] - uses.sum(), 0.0)  # what followed it for one customer only
            if history != histories[0]:
                uses = uses * phrases.novelty[following]
            usual_weight = self._uses[history] / phrases.uses[history]
            total = uses.sum() + unshared + _ESCAPE * len(uses) * usual_weight**0.5
            own = agreement[following] * uses * (1 - _DISCOUNT / phrases.uses[following]) / total
            shares *= 1 - own.sum()
            shares[phrases.last_words[following]] += own
        return shares
