"""Completing what an agent has begun to type, word by word, from the memory and from the network if there is one.

An agent takes a completion if its first few words are right. So a beam search finds the likeliest different
beginnings, and the memory alone carries each on to the end of a sentence.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from rejoinder.dialogues.tokenizer import TurnTokenizer
from rejoinder.engine.base import Tree
from rejoinder.retrieval.phrases import END, NextWords, Phrases
from rejoinder.text.sentences import Piece, ends_sentence, pieces
from rejoinder.text.set_choice import largest

# A network's next token, read as a probability for each of the memory's words.

_STOPS = ".?!"  # what follows one is taken to follow the others too
_WORD_TOKENS, _CLOSING_TOKENS = 16, 4  # the most that the network reads of each, so that four words fit a tree
_USUAL_CLOSINGS = ("", ".", ",")


class Spellings:
    """Each way to write each word, as tokens. Those with the same first token share its probability by their uses."""

    def __init__(self, phrases: Phrases, tokenizer: TurnTokenizer) -> None:
        counts = {(END, "", ""): 1, **dict(sorted(phrases.spelling_counts().items()))}
        self.tokenizer, self.word_count = tokenizer, len(phrases.words)
        self.words = np.array([word for word, _, _ in counts])
        self.pieces = [Piece("", opening, written) for _, opening, written in counts]
        self.tokens = [tokenizer.tokens_of(str(piece))[:_WORD_TOKENS] or [tokenizer.marks.end] for piece in self.pieces]
        self.first_tokens = np.array([tokens[0] for tokens in self.tokens])
        uses = np.array(list(counts.values()))
        self.shares = uses / np.bincount(self.first_tokens, uses)[self.first_tokens]
        self.stops = [tokenizer.tokens_of(stop)[0] for stop in _STOPS]


class Prediction(NamedTuple):
    shares: np.ndarray  # of each word
    closings: list[str]  # the punctuation that may come first
    nodes: list[int]  # after each of those
    table: np.ndarray  # [closings, spellings]


class NetworkWords:
    def __init__(self, spellings: Spellings, tree: Tree) -> None:
        self._spellings, self._tree = spellings, tree

    def predict(self, nodes: Sequence[int], likely_closings: Sequence[str] | None) -> list[Prediction]:
        """The word after each node, in one pass. Without `likely_closings`, no punctuation can come first."""
        spellings, tokens_of = self._spellings, self._spellings.tokenizer.tokens_of
        closings = [[""] for _ in nodes]
        for own, likely in zip(closings, likely_closings or (), strict=False):
            own[:] = dict.fromkeys([*_USUAL_CLOSINGS, "" if likely in _STOPS else likely])
        branches = [
            [self._tree.add(node, tokens_of(each)[:_CLOSING_TOKENS]) for each in own]
            for node, own in zip(nodes, closings, strict=True)
        ]
        rows = iter(self._tree.next_tokens([node for own in branches for node in own]))
        found = []
        for own, after in zip(closings, branches, strict=True):
            direct, *others = (next(rows) for _ in own)
            chances = [1.0, *(direct[spellings.stops if each == "." else tokens_of(each)[0]].sum() for each in own[1:])]
            table = np.stack([row[spellings.first_tokens] for row in (direct, *others)])
            table = table * spellings.shares * np.array(chances)[:, None]
            stop = _STOPS[direct[spellings.stops].argmax()]
            shares = np.bincount(spellings.words, table.sum(0), spellings.word_count)
            found.append(Prediction(shares, [stop if each == "." else each for each in own], after, table))
        return found

    def spell(self, prediction: Prediction, word: int) -> tuple[Piece, int]:
        """The likeliest way to write a word next, and the node after it."""
        spellings = self._spellings
        first, stop = spellings.words.searchsorted([word, word + 1])
        closing, offset = np.unravel_index(
            prediction.table[:, first:stop].argmax(), (len(prediction.nodes), stop - first)
        )
        piece = spellings.pieces[first + offset]._replace(closing=prediction.closings[closing])
        return piece, self._tree.add(prediction.nodes[closing], spellings.tokens[first + offset] if piece.word else ())


_SEARCHED_WORDS = 3
_SPARE_BEAMS = 3
_MAX_WORDS = 80
_HOPELESS = 0.005  # of the likeliest beam's probability. A less likely one would only be padding
_SURE = (
    0.35  # the chance that all its words are right, given its beginning, at which a completion takes another sentence
)


@dataclass(frozen=True)
class Beam:
    probability: float
    phrase: int  # the longest that it ends with
    written: tuple[Piece, ...] = ()
    node: int = 0  # in the network's tree

    @property
    def has_ended(self) -> bool:
        return bool(self.written) and not self.written[-1].word


def last_word_apart(text: str, phrases: Phrases) -> tuple[str, str]:
    """What is typed, less its last word if that may be the beginning of one that the memory knows; and that word."""
    *words, end = pieces(text)
    if words and not end.closing:
        known = phrases.words_beginning(words[-1].key)
        if known.start < known.stop:
            return text[: -len(words[-1].word)], words[-1].word
    return text, ""


def _likeliest(beams: list[Beam], count: int) -> list[Beam]:
    return sorted(beams, key=lambda beam: -beam.probability)[:count]


def _without_beginnings(beams: list[Beam]) -> list[Beam]:
    """A beam that has ended offers nothing beside a likelier one that goes on from it, and so joins that."""
    kept = list(beams)
    for beam in beams:
        words = [piece.key for piece in beam.written[:-1]]
        for place, other in enumerate(kept if beam.has_ended else ()):
            if other.probability > beam.probability and [piece.key for piece in other.written[: len(words)]] == words:
                kept[place] = replace(other, probability=other.probability + beam.probability)
                kept.remove(beam)
                break
    return [beam for beam in _likeliest(kept, len(kept)) if beam.probability >= _HOPELESS * beams[0].probability]


@dataclass
class Completer:
    memory: NextWords
    network: NetworkWords | None = None
    network_share: float = 0.0
    _shares: dict[int, np.ndarray] = field(default_factory=dict)

    def completions(self, typed: str, unfinished: str, count: int) -> Iterator[tuple[str, float]]:
        """Texts to follow `typed + unfinished`, likeliest first, each with the probability of its beginning.

        `unfinished` is a last word that may go on. The network's tree must begin after `typed`.
        """
        phrases, width = self.memory.phrases, count + _SPARE_BEAMS
        before = pieces(typed)
        start = Beam(1.0, phrases.ending_of(before[:-1]))
        is_closed = not typed or bool(before[-1].closing or unfinished)  # no punctuation may follow its last word
        is_at_a_break = ends_sentence(typed.rstrip()) or typed.endswith("\n")
        if not phrases.histories(start.phrase) and not (unfinished or is_at_a_break or self.network):
            return  # after a word that no common phrase goes on from, the memory could only guess
        opens_sentence = is_at_a_break if is_closed and len(before) > 1 else None
        first_words = self.memory.after(start.phrase, opens_sentence)
        beams = self._longer(
            [start], first_words[None], phrases.words_beginning(Piece("", "", unfinished).key), width, is_closed
        )
        for _ in range(_SEARCHED_WORDS - (not unfinished)):
            if going := [beam for beam in beams if not beam.has_ended]:
                table = np.stack([self._after(beam.phrase) for beam in going])
                longer = self._longer(going, table, slice(0, len(phrases.words)), width, is_closed=False)
                beams = _likeliest([*(beam for beam in beams if beam.has_ended), *longer], width)
        for beam in _without_beginnings(beams):
            first, *rest = self._carried_on(beam)
            if unfinished:
                opening = first.word[len(unfinished) :]
            elif is_closed:
                opening = (first.opening.lstrip() if typed[-1:].isspace() else first.opening) + first.word
            else:
                opening = str(first)
            yield opening + "".join(map(str, rest)), beam.probability

    def _longer(self, beams: list[Beam], table: np.ndarray, allowed: slice, width: int, is_closed: bool) -> list[Beam]:
        """The likeliest beams with one more word. `table` has the memory's probabilities after each beam."""
        predictions: list[Prediction] = []
        if self.network:
            usual = (self._spelling(beam.phrase, int(row.argmax())) for beam, row in zip(beams, table, strict=True))
            closings = None if is_closed else [piece.closing for piece in usual]
            predictions = self.network.predict([beam.node for beam in beams], closings)
            table = (1 - self.network_share) * table + self.network_share * np.stack([p.shares for p in predictions])
        table = table[:, allowed] * np.array([beam.probability for beam in beams])[:, None]
        if not beams[0].written:
            table /= table.sum() or 1.0
        longer = []
        best = largest(table.ravel(), min(width, max(int(np.count_nonzero(table)), 1)))
        for row, column in zip(*np.unravel_index(best, table.shape), strict=True):
            beam, word = beams[row], allowed.start + int(column)
            piece, node = self._spelling(beam.phrase, word), 0
            if self.network:
                piece, node = self.network.spell(predictions[row], word)
            phrase = self.memory.phrases.after(beam.phrase, word)
            longer.append(Beam(float(table[row, column]), phrase, (*beam.written, piece), node))
        return longer

    def _carried_on(self, beam: Beam) -> list[Piece]:
        """With the likeliest word each time, to the end of its sentence, and of further ones while they are sure."""
        written, phrase, chance = list(beam.written), beam.phrase, 1.0
        whole: list[Piece] = []
        seen = {phrase}
        while written[-1].word and len(written) < _MAX_WORDS and (chance >= _SURE or not whole):
            shares = self._after(phrase)
            word = int(shares.argmax())
            piece = self._spelling(phrase, word)
            ends_line = "\n" in piece.opening and not piece.closing.endswith((",", ":"))
            is_list_number = "\n" in written[-1].opening and written[-1].word.isdecimal()
            if (
                word == END
                or ends_line
                or (ends_sentence(written[-1].word + piece.closing.strip()) and not is_list_number)
            ):
                whole = [*written, Piece(piece.closing, "", "")]
            phrase = self.memory.phrases.after(phrase, word)
            if phrase in seen:  # it would go round for ever
                break
            seen.add(phrase)
            written.append(piece)
            chance *= shares[word]
        return whole or list(beam.written)

    def _after(self, phrase: int) -> np.ndarray:
        if phrase not in self._shares:
            self._shares[phrase] = self.memory.after(phrase)
        return self._shares[phrase]

    def _spelling(self, phrase: int, word: int) -> Piece:
        phrases = self.memory.phrases
        return phrases.spellings[phrases.spelt[phrases.after(phrase, word)]]
