"""Reply sets: conversations with several replies each, which the bundled models learn from.

A line is `turn // turn => act: reply | act: reply`, and its last turn is the one to answer. In a file of judged
replies a verdict follows each act: `-` if the reply cannot be sent, `!` if it would hurt, or else a letter that it
shares with the replies that do the same thing.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from rejoinder.dialogues.acts import ACTS
from rejoinder.dialogues.dialogue import Turn, alternating_speakers
from rejoinder.errors import RejoinderError

UNSENDABLE = "-"
HURTFUL = "!"
_REPLY = re.compile(rf"(?P<act>{'|'.join(ACTS)})(?: (?P<verdict>[A-Z!-]))?: (?P<text>.+)")


@dataclass(frozen=True)
class ActReply:
    code: int
    text: str
    verdict: str | None = None  # None for a reply that was written as an example, not generated and judged

    @property
    def is_judged_sendable(self) -> bool:
        return self.verdict not in (None, UNSENDABLE, HURTFUL)


@dataclass(frozen=True)
class ReplySet:
    turns: tuple[Turn, ...]
    replies: tuple[ActReply, ...]


def read_reply_sets(paths: Iterable[Path]) -> list[ReplySet]:
    """Lines about the same conversation are joined into one set."""
    replies = defaultdict[tuple[Turn, ...], list[ActReply]](list)
    for path in paths:
        for reply_set in _parse(path):
            replies[reply_set.turns] += reply_set.replies
    return [ReplySet(turns, tuple(dict.fromkeys(listed))) for turns, listed in replies.items()]


def _parse(path: Path) -> Iterator[ReplySet]:
    for number, line in enumerate(path.read_text("utf-8-sig").splitlines(), start=1):
        if not line.strip() or line.startswith("#"):
            continue
        conversation, _, listed = line.partition(" => ")
        replies = []
        for entry in listed.split(" | "):
            match = _REPLY.fullmatch(entry.strip())
            if not match:
                raise RejoinderError(f"{path}, line {number}: {entry[:60]!r} is not of the form `act: reply`.")
            replies.append(ActReply(ACTS.index(match["act"]), match["text"], match["verdict"]))
        texts = [text.strip() for text in conversation.split(" // ")]
        turns = tuple(map(Turn, alternating_speakers(len(texts)), texts))
        yield ReplySet(turns, tuple(replies))
