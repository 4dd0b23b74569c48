"""Making every reply begin with what the agent has typed."""

import numpy as np

from rejoinder.dialogues.tokenizer import TurnTokenizer

LEAST = 1e-37  # stands for a probability too small for fp32


class Opening:
    """The last word may be unfinished, so it is held to its letters, not to the tokens they would have alone."""

    def __init__(self, tokenizer: TurnTokenizer, text: str, is_scored: bool = False) -> None:
        """If it `is_scored`, a reply's probability includes that of its opening."""
        self._is_scored = is_scored
        self.tokenizer, self._vocabulary = tokenizer.tokenizer, tokenizer.vocabulary
        encoding = self.tokenizer.encode(f" {text}", add_special_tokens=False)
        last_word = encoding.word_ids.index(encoding.word_ids[-1]) if encoding.ids else 0
        self.head, self.tail = encoding.ids[:last_word], "".join(encoding.tokens[last_word:])
        self._fitting: dict[str, list[int]] = {}

    def condition(self, shares: np.ndarray, written: list[int]) -> None:
        """Change one row's distribution to what it is, given that its reply has this opening."""
        if allowed := self._allowed(written):
            kept = np.maximum(shares[allowed], LEAST)
            shares[:] = 0
            shares[allowed] = kept if self._is_scored else kept / kept.sum()

    def _allowed(self, tokens: list[int]) -> list[int]:
        """Nothing once the opening is complete."""
        if len(tokens) < len(self.head):
            return [self.head[len(tokens)]]
        rest = self.tail[len("".join(str(self.tokenizer.id_to_token(token)) for token in tokens[len(self.head) :])) :]
        if rest and rest not in self._fitting:
            self._fitting[rest] = [i for t, i in self._vocabulary.items() if t.startswith(rest) or rest.startswith(t)]
        return self._fitting.get(rest, [])
