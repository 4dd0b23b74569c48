"""Making every reply begin with what the agent has typed."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rejoinder.corpus.tokens import TurnTokenizer


class Opening:
    """The last word may be unfinished, so it is held to its letters, not to the tokens they would have alone."""

    def __init__(self, tokenizer: TurnTokenizer, text: str) -> None:
        self.tokenizer = tokenizer.tokenizer
        encoding = self.tokenizer.encode(f" {text}", add_special_tokens=False)
        last_word = encoding.word_ids.index(encoding.word_ids[-1]) if encoding.ids else 0
        self.head, self.tail = encoding.ids[:last_word], "".join(encoding.tokens[last_word:])
        self._vocabulary: dict[str, int] = self.tokenizer.get_vocab()
        self._fitting: dict[str, list[int]] = {}

    def condition(self, log_probs: Tensor, written: Sequence[list[int]]) -> Tensor:
        """Each row's distribution, given that its reply has this opening."""
        conditioned = log_probs.clone()
        for row, tokens in enumerate(written):
            if allowed := self._allowed(tokens):
                conditioned[row] = -torch.inf
                conditioned[row, allowed] = log_probs[row, allowed].log_softmax(0)
        return conditioned

    def _allowed(self, tokens: list[int]) -> list[int]:
        """Nothing once the opening is complete."""
        if len(tokens) < len(self.head):
            return [self.head[len(tokens)]]
        rest = self.tail[len("".join(str(self.tokenizer.id_to_token(token)) for token in tokens[len(self.head) :])) :]
        if rest and rest not in self._fitting:
            self._fitting[rest] = [i for t, i in self._vocabulary.items() if t.startswith(rest) or rest.startswith(t)]
        return self._fitting.get(rest, [])
