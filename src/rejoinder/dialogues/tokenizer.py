"""Turns as token ids: a start token, then for each turn a speaker mark, the text and an end token."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from rejoinder.dialogues.dialogue import ASSISTANT, USER, Turn
from rejoinder.text.words import detokenise

_MAX_TOKEN_CHARACTERS = 64  # No useful token is longer, which bounds how much of a text must be tokenised.
_MAX_QUESTION_CHARACTERS = 400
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
        self.tokenizer = tokenizer
        self.marks = marks
        tokenizer.encode_special_tokens = True  # A special token typed in a message is split like any text.
        tokenizer.no_padding()
        tokenizer.no_truncation()
        added = tokenizer.get_added_tokens_decoder()
        self.special = {token_id: token.content for token_id, token in added.items() if token.special}

    @classmethod
    def learn(cls, texts: Iterable[str], size: int) -> "TurnTokenizer":
        """Train a byte-level BPE tokenizer, which can spell any text."""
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
        """Wrap a pretrained model's tokenizer. Marks are made of tokens that the model already knows."""
        return cls(tokenizer, SpecialTokens(start, end, (), ())).with_marks("A:", "B:")

    def with_marks(self, user: str, assistant: str) -> "TurnTokenizer":
        marks = replace(self.marks, user=tuple(self.tokens_of(user)), assistant=tuple(self.tokens_of(assistant)))
        return TurnTokenizer(self.tokenizer, marks)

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
        """The tokens of a whole turn, with a space before it and the end token after it."""
        return [*self.tokens_of(f" {text}"), self.marks.end]

    def tokens_of(self, text: str) -> list[int]:
        """The tokens of a piece of text, with nothing added."""
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def decode(self, ids: Sequence[int]) -> str:
        text = self.tokenizer.decode(list(ids), skip_special_tokens=True).strip()
        if isinstance(self.tokenizer.model, models.WordPiece):  # WordPiece loses the spacing around punctuation.
            return detokenise(text)
        return text

    def context(self, turns: Sequence[Turn], max_tokens: int, max_turns: int = 0) -> list[int]:
        """The newest part of a conversation, up to the assistant's mark. A `max_turns` of 0 sets no limit."""
        recent = turns[-max_turns:] if max_turns else turns
        ids = self.mark(ASSISTANT)
        for turn in reversed(recent):
            ids = self.as_context(turn, max_tokens) + ids
            if len(ids) >= max_tokens:
                break
        return [self.marks.start, *ids[-max_tokens:]]

    def as_context(self, turn: Turn, max_tokens: int) -> list[int]:
        """The tokens of a turn, after its speaker's mark.

        A turn that is too long keeps its request and loses its footer: it is cut to its beginning, followed by its last
        question if that comes later.
        """
        mark = self.mark(turn.speaker)
        room = max(max_tokens - len(mark) - len(self.marks.assistant), 2)
        ids = self.encode(turn.text[: max_tokens * _MAX_TOKEN_CHARACTERS])
        if len(ids) <= room:
            return mark + ids
        ending = [self.marks.end]
        question = _last_question(turn.text)
        if question and question not in self.decode(ids[: room - 1]):
            ending = self.encode(question)[-(room // 2) :]
        return mark + ids[: room - len(ending)] + ending


def _last_question(text: str) -> str:
    ends = [match.end() for match in _QUESTION_MARK.finditer(text)]
    if not ends:
        return ""
    up_to_question = text[: ends[-1]]
    return _SENTENCE_BREAK.split(up_to_question[-_MAX_QUESTION_CHARACTERS:])[-1]
