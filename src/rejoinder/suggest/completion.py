"""Completing what an agent has begun to type, word by word, from the memory and from the network if there is one.

An agent takes a completion if its first few words are right. So a beam search finds the likeliest different
beginnings, and the memory alone carries each on to the end of a sentence.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from rejoinder.memory.phrases import END, NextWords
from rejoinder.memory.text import Piece, ends_sentence, pieces
from rejoinder.suggest.network_words import NetworkWords, Prediction

_SEARCHED_WORDS = 3
_FEWEST_BEAMS = 6
_MOST_WORDS = 80
_SURE = 0.35  # the chance that all its words are right, given its beginning, at which a completion takes another sentence
_HOPELESS = 0.01  # of the likeliest beam's probability


@dataclass(frozen=True)
class Beam:
    probability: float
    phrase: int  # the longest that it ends with
    written: tuple[Piece, ...] = ()
    node: int = 0  # in the network's tree

    @property
    def has_ended(self) -> bool:
        return bool(self.written) and not self.written[-1].word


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
        phrases, width = self.memory.phrases, max(_FEWEST_BEAMS, 2 * count)
        beams = [Beam(1.0, phrases.ending_of(pieces(typed)[:-1]))]
        allowed = phrases.words_beginning(pieces(unfinished)[0].key)
        for _ in range(_SEARCHED_WORDS + bool(unfinished)):
            beams = self._step(beams, allowed, width)
            allowed = slice(0, len(phrases.words))
        for beam in beams:
            first, *rest = self._carried_on(beam)
            if unfinished:
                opening = first.word[len(pieces(unfinished)[0].word) :]
            else:
                opening = (first.opening.lstrip() if typed[-1:].isspace() else first.opening) + first.word
            yield opening + "".join(map(str, rest)), beam.probability

    def _step(self, beams: list[Beam], allowed: slice, width: int) -> list[Beam]:
        """The likeliest beams that are one word longer."""
        going = [beam for beam in beams if not beam.has_ended]
        ended = [beam for beam in beams if beam.has_ended]
        if not going or allowed.start == allowed.stop:
            return ended
        table = np.stack([self._after(beam.phrase) for beam in going])
        predictions: list[Prediction] = []
        if self.network:
            closings = [self._spelling(beam.phrase, int(row.argmax())).closing for beam, row in zip(going, table, strict=True)]
            predictions = self.network.predict([beam.node for beam in going], closings if going[0].written else None)
            table = (1 - self.network_share) * table + self.network_share * np.stack([p.shares for p in predictions])
        table = table[:, allowed]
        if not going[0].written:
            table = table / table.sum()
        table *= np.array([beam.probability for beam in going])[:, None]

        width = min(width, table.size)
        best = np.argpartition(-table, width - 1, axis=None)[:width]
        longer = []
        for row, column in zip(*np.unravel_index(np.sort(best), table.shape), strict=True):
            beam, word = going[row], allowed.start + int(column)
            if table[row, column] < _HOPELESS * table.max() and len(longer) >= width // 2:
                continue
            piece, node = self._spelling(beam.phrase, word), 0
            if self.network:
                piece, node = self.network.spell(predictions[row], word)
            phrase = self.memory.phrases.after(beam.phrase, word)
            longer.append(Beam(float(table[row, column]), phrase, (*beam.written, piece), node))
        return sorted(ended + longer, key=lambda beam: -beam.probability)[:width]

    def _carried_on(self, beam: Beam) -> list[Piece]:
        """With the likeliest word each time, to the end of its sentence, and of further ones while they are sure."""
        written, phrase, chance = list(beam.written), beam.phrase, 1.0
        whole: list[Piece] = []
        seen = {phrase}
        while written[-1].word and len(written) < _MOST_WORDS and (chance >= _SURE or not whole):
            shares = self._after(phrase)
            word = int(shares.argmax())
            piece = self._spelling(phrase, word)
            if word == END or ends_sentence(written[-1].word + piece.closing.strip()):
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
