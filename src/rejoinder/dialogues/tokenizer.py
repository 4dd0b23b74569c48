"""Turns as token ids: a start token, then for each turn a speaker mark, the text and an end token."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from rejoinder.dialogues.dialogue import ASSISTANT, USER, Turn
from rejoinder.text.words import detokenise

_CHARACTERS_PER_TOKEN = 64  # more than any useful token has, so further text need not be tokenised
_LONGEST_QUESTION = 400  # characters
_QUESTION_MARK = re.compile(r"\?(?!\S)|[？؟]")
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+|(?<=。)|\n")


@dataclass(frozen=True)
class SpecialTokens:
    """The tokens that frame turns. A mark always follows `start` or `end`, which no message can contain."""

    start: int
    end: int
    user: tuple[int, ...]
    assistant: tuple[int, ...]


SCRATCH_MARKS = SpecialTokens(start=0, end=1, user=(2,), assistant=(3,))


class TurnTokenizer:
    def __init__(self, tokenizer: Tokenizer, marks: SpecialTokens) -> None:
        self.tokenizer, self.marks = tokenizer, marks
        tokenizer.encode_special_tokens = True  # a special token typed in a message is split like any text
        tokenizer.no_padding()
        tokenizer.no_truncation()
        self.special = {i: token.content for i, token in tokenizer.get_added_tokens_decoder().items() if token.special}

    @classmethod
    def learn(cls, texts: Iterable[str], size: int) -> "TurnTokenizer":
        """A byte-level BPE tokenizer, which can spell any text."""
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
        trainer = trainers.BpeTrainer(
            vocab_size=size,
            min_frequency=3,
            special_tokens=["<|start|>", "<|end|>", f"<|{USER}|>", f"<|{ASSISTANT}|>"],
            initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
            show_progress=False,
        )
        tokenizer.train_from_iterator((f" {text}" for text in texts), trainer)
        return cls(tokenizer, SCRATCH_MARKS)

    @classmethod
    def adopt(cls, tokenizer: Tokenizer, start: int, end: int) -> "TurnTokenizer":
        """A pretrained model's tokenizer. Marks are made of tokens that the model already knows."""
        return cls(tokenizer, SpecialTokens(start, end, (), ())).with_marks("A:", "B:")

    def with_marks(self, user: str, assistant: str) -> "TurnTokenizer":
        first, second = (tuple(self.tokenizer.encode(mark, add_special_tokens=False).ids) for mark in (user, assistant))
        return TurnTokenizer(self.tokenizer, replace(self.marks, user=first, assistant=second))

    def without_speakers(self) -> "TurnTokenizer":
        return TurnTokenizer(self.tokenizer, replace(self.marks, user=(), assistant=()))

    @property
    def size(self) -> int:
        return self.tokenizer.get_vocab_size()

    @cached_property
    def vocabulary(self) -> dict[str, int]:
        return self.tokenizer.get_vocab()

    def mark(self, speaker: str) -> list[int]:
        return list(self.marks.assistant if speaker == ASSISTANT else self.marks.user)

    def encode(self, text: str) -> list[int]:
        """One turn's text, with its end token."""
        return [*self.tokens_of(f" {text}"), self.marks.end]

    def tokens_of(self, text: str) -> list[int]:
        """Of a piece of a turn, just as it is."""
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def decode(self, ids: Sequence[int]) -> str:
        text = self.tokenizer.decode(list(ids), skip_special_tokens=True).strip()
        return detokenise(text) if isinstance(self.tokenizer.model, models.WordPiece) else text  # it forgets spacing

    def context(self, turns: Sequence[Turn], most_tokens: int, most_turns: int = 0) -> list[int]:
        """The newest part of a conversation, up to the assistant's mark. `most_turns` of 0 sets no limit."""
        ids = self.mark(ASSISTANT)
        for turn in reversed(turns[-most_turns:]):
            ids = self.as_context(turn, most_tokens) + ids
            if len(ids) >= most_tokens:
                break
        return [self.marks.start, *ids[-most_tokens:]]

    def as_context(self, turn: Turn, most_tokens: int) -> list[int]:
        """A turn with its mark. Of one too long for the context, the request is kept, and not the footer.

        That is its beginning, and its last question if that comes later.
        """
        mark = self.mark(turn.speaker)
        room = max(most_tokens - len(mark) - len(self.marks.assistant), 2)
        ids = self.encode(turn.text[: most_tokens * _CHARACTERS_PER_TOKEN])
        if len(ids) <= room:
            return mark + ids
        ending = [self.marks.end]
        if (question := _last_question(turn.text)) and question not in self.decode(ids[: room - 1]):
            ending = self.encode(question)[-(room // 2) :]
        return mark + ids[: room - len(ending)] + ending


def _last_question(text: str) -> str:
    ends = [match.end() for match in _QUESTION_MARK.finditer(text)]
    return _SENTENCE_BREAK.split(text[: ends[-1]][-_LONGEST_QUESTION:])[-1] if ends else ""
