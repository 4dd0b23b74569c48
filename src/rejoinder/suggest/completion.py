"""Completing what an agent has begun to type, word by word, from the memory and from the network if there is one.

An agent takes a completion if its first few words are right. So a beam search finds the most likely different
beginnings, and the memory alone carries each on to the end of a sentence.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from rejoinder.retrieval.phrases import END, NextWords, Phrases
from rejoinder.suggest.network_words import NetworkWords, Prediction
from rejoinder.text.sentences import Piece, ends_sentence, pieces
from rejoinder.text.set_choice import largest

_SEARCHED_WORDS = 3  # not counting the rest of an unfinished word
_SPARE_BEAMS = 3
_MAX_WORDS = 80
_MIN_RELATIVE_PROBABILITY = 0.02  # a beam this much less likely than the best would only be padding
_SURE = 0.35  # a completion takes another sentence while its words after the beginning are this likely to be right


@dataclass(frozen=True)
class _Beam:
    probability: float
    phrase: int  # the longest of the memory's phrases that it ends with
    written: tuple[Piece, ...] = ()
    node: int = 0  # in the network's tree

    @property
    def has_ended(self) -> bool:
        return bool(self.written) and not self.written[-1].word


class Completer:
    def __init__(self, memory: NextWords, network: NetworkWords | None = None, network_weight: float = 0.0) -> None:
        """A word's probability is a mixture of the memory's and the network's."""
        self._memory = memory
        self._phrases = memory.phrases
        self._network = network
        self._network_weight = network_weight
        self._cached_probs = dict[int, np.ndarray]()

    def completions(self, typed: str, unfinished: str, count: int) -> Iterator[tuple[str, float]]:
        """Yield texts to follow `typed + unfinished`, most likely first, each with the probability of its beginning.

        `unfinished` is a last word that may go on. The network's tree must begin after `typed`.
        """
        typed_pieces = pieces(typed)
        start = _Beam(1.0, self._phrases.ending_of(typed_pieces[:-1]))
        is_closed = not typed or bool(typed_pieces[-1].closing or unfinished)  # no punctuation may come next
        is_at_a_break = ends_sentence(typed.rstrip()) or typed.endswith("\n")
        if not self._phrases.histories(start.phrase) and not (unfinished or is_at_a_break or self._network):
            return  # after a word that no common phrase goes on from, the memory could only guess

        width = count + _SPARE_BEAMS
        opens_sentence = is_at_a_break if is_closed and len(typed_pieces) > 1 else None
        first_probs = self._memory.after(start.phrase, opens_sentence)
        first_words = self._phrases.words_beginning(Piece("", "", unfinished).key)
        beams = self._extended([start], first_probs[None], first_words, width, is_closed)
        for _ in range(_SEARCHED_WORDS if unfinished else _SEARCHED_WORDS - 1):
            beams = self._step(beams, width)

        for beam in _worth_offering(beams):
            first, *rest = self._carried_on(beam)
            if unfinished:
                beginning = first.word[len(unfinished) :]
            elif is_closed:
                space = first.opening.lstrip() if typed[-1:].isspace() else first.opening
                beginning = space + first.word
            else:
                beginning = str(first)
            yield beginning + "".join(map(str, rest)), beam.probability

    def _step(self, beams: list[_Beam], width: int) -> list[_Beam]:
        """The best beams after those that have not ended take one more word."""
        live = [beam for beam in beams if not beam.has_ended]
        if not live:
            return beams
        ended = [beam for beam in beams if beam.has_ended]
        probs = np.stack([self._word_probs(beam.phrase) for beam in live])
        longer = self._extended(live, probs, slice(0, len(self._phrases.words)), width, is_closed=False)
        return _most_likely_first(ended + longer)[:width]

    def _extended(
        self, beams: list[_Beam], probs: np.ndarray, allowed: slice, width: int, is_closed: bool
    ) -> list[_Beam]:
        """The most likely beams with one more of the `allowed` words. `probs` has the memory's row for each beam."""
        predictions = list[Prediction]()
        if self._network:
            likely_closings = None if is_closed else self._likely_closings(beams, probs)
            predictions = self._network.predict([beam.node for beam in beams], likely_closings)
            network_probs = np.stack([prediction.word_probs for prediction in predictions])
            probs = (1 - self._network_weight) * probs + self._network_weight * network_probs
        joint = probs[:, allowed] * np.array([beam.probability for beam in beams])[:, None]
        if not beams[0].written:  # the first word's probability is conditioned on its typed letters
            joint /= joint.sum() or 1.0

        possible = max(int(np.count_nonzero(joint)), 1)
        best = largest(joint.ravel(), min(width, possible))
        longer = []
        for row, column in zip(*np.unravel_index(best, joint.shape), strict=True):
            beam = beams[row]
            word = allowed.start + int(column)
            if self._network:
                piece, node = self._network.spell(predictions[row], word)
            else:
                piece = self._spelling(beam.phrase, word)
                node = 0
            phrase = self._phrases.after(beam.phrase, word)
            longer.append(_Beam(float(joint[row, column]), phrase, (*beam.written, piece), node))
        return longer

    def _likely_closings(self, beams: list[_Beam], probs: np.ndarray) -> list[str]:
        """For each beam, the punctuation before the memory's most likely next word."""
        return [self._spelling(beam.phrase, int(row.argmax())).closing for beam, row in zip(beams, probs, strict=True)]

    def _carried_on(self, beam: _Beam) -> list[Piece]:
        """The beam's words, continued greedily to the end of its sentence, and of further ones while they are sure."""
        written = list(beam.written)
        whole_sentences = list[Piece]()
        phrase = beam.phrase
        seen = {phrase}
        probability = 1.0
        while written[-1].word and len(written) < _MAX_WORDS and (probability >= _SURE or not whole_sentences):
            probs = self._word_probs(phrase)
            word = int(probs.argmax())
            piece = self._spelling(phrase, word)
            if word == END or _is_sentence_break(written[-1], piece):
                whole_sentences = [*written, Piece(piece.closing, "", "")]
            phrase = self._phrases.after(phrase, word)
            if phrase in seen:  # it would go round for ever
                break
            seen.add(phrase)
            written.append(piece)
            probability *= probs[word]
        return whole_sentences or list(beam.written)

    def _word_probs(self, phrase: int) -> np.ndarray:
        """The memory's probability of each word after a phrase."""
        if phrase not in self._cached_probs:
            self._cached_probs[phrase] = self._memory.after(phrase)
        return self._cached_probs[phrase]

    def _spelling(self, phrase: int, word: int) -> Piece:
        """How the team usually writes a word after a phrase."""
        phrases = self._phrases
        return phrases.spellings[phrases.spelt[phrases.after(phrase, word)]]


def split_unfinished_word(text: str, phrases: Phrases) -> tuple[str, str]:
    """The text before its last word, and that word, if it may begin one that the memory knows. Otherwise all and ""."""
    *words, end = pieces(text)
    if words and not end.closing:
        known = phrases.words_beginning(words[-1].key)
        if known.start < known.stop:
            return text[: -len(words[-1].word)], words[-1].word
    return text, ""


def _is_sentence_break(last: Piece, following: Piece) -> bool:
    if "\n" in following.opening and not following.closing.endswith((",", ":")):
        return True
    is_list_number = "\n" in last.opening and last.word.isdecimal()
    return ends_sentence(last.word + following.closing.strip()) and not is_list_number


def _worth_offering(beams: list[_Beam]) -> list[_Beam]:
    """An ended beam offers nothing beside a more likely one that goes on from it, and so is merged into that one."""
    kept = list(beams)
    for beam in beams:
        if not beam.has_ended:
            continue
        words = [piece.key for piece in beam.written[:-1]]
        for index, other in enumerate(kept):
            if other.probability > beam.probability and [piece.key for piece in other.written[: len(words)]] == words:
                kept[index] = replace(other, probability=other.probability + beam.probability)
                kept.remove(beam)
                break
    return [
        beam
        for beam in _most_likely_first(kept)
        if beam.probability >= _MIN_RELATIVE_PROBABILITY * beams[0].probability
    ]


def _most_likely_first(beams: list[_Beam]) -> list[_Beam]:
    return sorted(beams, key=lambda beam: -beam.probability)
