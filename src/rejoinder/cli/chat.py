"""`rejoinder chat`."""

import sys
from dataclasses import dataclass, field

import rejoinder
from rejoinder.cli.options import Always, Approved, Block, Count, Macros, ModelFolder, Seed, responder_loader
from rejoinder.cli.terminal import numbered

_HELP = (
    "Type the other person's message. Then /others, or /like 2, gets further suggestions. "
    "/new starts over; /quit or Ctrl-D leaves."
)
_MAX_RULED_OUT = 30  # of the suggestions that were already shown


def chat(
    model: ModelFolder = None,
    n: Count = 3,
    seed: Seed = 0,
    always: Always = False,
    approved: Approved = None,
    macros: Macros = None,
    block: Block = None,
) -> None:
    """Try a model turn by turn: type a message, then pick a reply or write your own."""
    responder = responder_loader(model, None, approved, macros, block)()
    print(_HELP, file=sys.stderr)
    _Chat(responder, n, seed, always).run()


@dataclass
class _Chat:
    """A conversation in which the person at the keyboard plays both sides."""

    responder: "rejoinder.Responder"
    n: int
    seed: int
    always: bool
    turns: list[str] = field(default_factory=list)
    offered: dict[str, str] = field(default_factory=dict)  # the latest suggestions, by their numbers
    shown: list[str] = field(default_factory=list)  # all the suggestions for the latest message

    def run(self) -> None:
        while True:
            is_our_turn = len(self.turns) % 2 == 1
            line = _ask("you (a number, Enter for 1, or your own words): " if is_our_turn else "them: ")
            if line == "/quit":
                return
            if line == "/new":
                self.turns.clear()
            elif is_our_turn:
                self._take_our_line(line)
            elif line:
                self.turns.append(line)
                self.shown.clear()
                self._offer()

    def _take_our_line(self, line: str) -> None:
        if line == "/others":
            self._offer()
        elif line.startswith("/like "):
            example = line.removeprefix("/like ").strip()
            self._offer(like=self.offered.get(example, example))
        else:
            reply = self.offered.get(line or "1", line)
            if reply:
                self.turns.append(reply)

    def _offer(self, like: str = "") -> None:
        ruled_out = self.shown[-_MAX_RULED_OUT:]
        answer = self.responder.suggest(
            self.turns, self.n, seed=self.seed, always=self.always, others=ruled_out, like=like
        )
        texts = [suggestion.text for suggestion in answer]
        self.offered = {str(number): text for number, text in enumerate(texts, start=1)}
        self.shown += texts
        print(numbered(texts, answer.reason), flush=True)


def _ask(prompt: str) -> str:
    """Read a line. The end of the input counts as /quit."""
    print(prompt, end="", file=sys.stderr, flush=True)
    return (sys.stdin.readline() or "/quit").strip()
