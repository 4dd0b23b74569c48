"""`Responder`: a loaded model that answers conversations."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

from rejoinder.corpus.dialogue import NOBODY, Dialogue, Turn, tidy
from rejoinder.corpus.loading import PathLike
from rejoinder.corpus.readers.messages import parse_turns
from rejoinder.corpus.speakers import take_sides
from rejoinder.errors import RejoinderError
from rejoinder.recipes.loading import changed
from rejoinder.recipes.settings import ReplySettings
from rejoinder.store.folder import Model, load_model
from rejoinder.suggest.candidates import Pool, Proposer
from rejoinder.suggest.choice import Suggestion, choose, ranked
from rejoinder.suggest.methods import reply_settings

__all__ = ["Conversation", "Responder", "Suggestion"]

MOST_REPLIES = 32
_ROWS_PER_BATCH = 256
_SORTED_TOGETHER = 256  # conversations

Conversation = str | Sequence[str] | Sequence[Mapping[str, object]] | Dialogue


class Responder:
    def __init__(self, model: Model, settings: Mapping[str, object] | None = None) -> None:
        if fixed := [key for key in settings or {} if not key.startswith("reply.")]:
            raise RejoinderError(f"Bad setting {fixed[0]}: only reply.* settings can change after training.")
        self.model = model
        self._settings = changed(model.config.recipe, settings or {}).reply
        self._proposer = Proposer(model)

    @classmethod
    def load(cls, folder: PathLike, settings: Mapping[str, object] | None = None) -> Self:
        """`settings` changes how it answers, as in `{"reply.samples": 8}`."""
        return cls(load_model(Path(folder)), settings)

    def suggest(
        self, conversation: Conversation, n: int = 3, *, seed: int = 0, method: str = "default"
    ) -> list[Suggestion]:
        """At most n different replies, best first.

        A conversation is a list of `{"role", "content"}` messages, or of texts that alternate between the two sides
        and end with the one to answer.
        """
        return next(self.suggest_many([conversation], n, seed=seed, method=method))

    def suggest_many(
        self, conversations: Sequence[Conversation], n: int = 3, *, seed: int = 0, method: str = "default"
    ) -> Iterator[list[Suggestion]]:
        """What `suggest` gives for each conversation, in order, but faster."""
        histories = []
        for number, conversation in enumerate(conversations, start=1):
            place = f"Conversation {number}" if len(conversations) > 1 else "The conversation"
            histories.append(take_sides(_as_dialogue(conversation, place), self.model.config.repliers).turns)
            if not histories[-1]:
                raise RejoinderError(f"{place} has no message to answer.")
        return self.answer(histories, n, seed=seed, method=method)

    def answer(
        self, histories: Sequence[Sequence[Turn]], n: int, *, seed: int, method: str
    ) -> Iterator[list[Suggestion]]:
        """The same for turns that already have their sides."""
        _check_count(n)
        settings = reply_settings(self._settings, method, 2 * n)  # so that dropping repeats still leaves n
        for turns, pool in zip(histories, self._pools(histories, settings, seed, raw=False), strict=True):
            yield choose(pool, [turn.text for turn in turns], self.model.phrasebook, n, settings)

    def sample(self, histories: Sequence[Sequence[Turn]], n: int, *, seed: int, method: str) -> Iterator[list[str]]:
        """Exactly n replies each, as the papers measure them: the model's raw output, with repeats and without guards.

        A pool that is too small, as with fewer than n codes, is topped up from further seeds.
        """
        _check_count(n)
        settings = reply_settings(self._settings, method, n)
        for turns, pool in zip(histories, self._pools(histories, settings, seed, raw=True), strict=True):
            texts = [turn.text for turn in turns]
            found = choose(pool, texts, self.model.phrasebook, n, settings) if settings.choice == "set" else []
            found += [other for other in ranked(pool, settings) if other.text not in {each.text for each in found}]
            for further in range(1, n):
                if len(found) < n:
                    found += ranked(next(self._pools([turns], settings, seed + further, raw=True)), settings)
            yield [suggestion.text for suggestion in found[:n]]

    def _pools(
        self, histories: Sequence[Sequence[Turn]], settings: ReplySettings, seed: int, raw: bool
    ) -> Iterator[Pool]:
        contexts = [self.context(turns) for turns in histories]
        size = max(_ROWS_PER_BATCH // (settings.codes + settings.samples + settings.beams + settings.stock), 1)
        for offset in range(0, len(contexts), _SORTED_TOGETHER):
            order = sorted(range(len(contexts))[offset : offset + _SORTED_TOGETHER], key=lambda i: len(contexts[i]))
            pools: dict[int, Pool] = {}
            for batch in (order[start : start + size] for start in range(0, len(order), size)):
                found = self._proposer.propose([contexts[index] for index in batch], settings, seed, raw)
                pools.update(zip(batch, found, strict=True))
            yield from (pools[index] for index in sorted(pools))

    def context(self, turns: Sequence[Turn]) -> list[int]:
        """The tokens that the model reads for turns that already have their sides."""
        limits = self.model.config.recipe.backbone
        return self.model.tokenizer.context(turns, limits.context_tokens, limits.context_turns)


def _check_count(n: int) -> None:
    if not isinstance(n, int) or not 1 <= n <= MOST_REPLIES:
        raise RejoinderError(f"n must be a whole number from 1 to {MOST_REPLIES}.")


def _as_dialogue(conversation: Conversation, place: str) -> Dialogue:
    if isinstance(conversation, Dialogue):
        return conversation
    turns = [conversation] if isinstance(conversation, str) else conversation
    if not isinstance(turns, Sequence):
        raise RejoinderError(f"{place} must be a list of texts or of messages.")
    if all(isinstance(turn, str) for turn in turns):
        return Dialogue(tuple(Turn(NOBODY, tidy(str(turn))) for turn in turns))
    return Dialogue(parse_turns(turns, place))
