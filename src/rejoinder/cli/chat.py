import sys

import rejoinder
from rejoinder.cli.options import Count, ModelFolder, Seed
from rejoinder.cli.terminal import numbered

_HELP = "Type the other person's message. /new starts over; /quit or Ctrl-D leaves."


def chat(model: ModelFolder, n: Count = 3, seed: Seed = 0) -> None:
    """Try a model turn by turn: type a message, then pick a reply or write your own."""
    responder = rejoinder.Responder.load(model)
    print(_HELP, file=sys.stderr)
    turns: list[str] = []
    offered: dict[str, str] = {}
    while (line := _ask("you (a number, Enter for 1, or your own words): " if len(turns) % 2 else "them: ")) != "/quit":
        if line == "/new":
            turns = []
        elif len(turns) % 2:
            turns += filter(None, [offered.get(line or "1", line)])
        elif line:
            turns.append(line)
            offered = {str(i): found.text for i, found in enumerate(responder.suggest(turns, n, seed=seed), start=1)}
            print(numbered(offered.values()), flush=True)


def _ask(prompt: str) -> str:
    print(prompt, end="", file=sys.stderr, flush=True)
    return (sys.stdin.readline() or "/quit").strip()
