import sys

import rejoinder
from rejoinder.cli.options import Always, Approved, Block, Count, Macros, ModelFolder, Seed, read_list, read_replies
from rejoinder.cli.terminal import numbered

_HELP = (
    "Type the other person's message. Then /others, or /like 2, gets further suggestions. "
    "/new starts over; /quit or Ctrl-D leaves."
)
_MAX_RULED_OUT = 30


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
    responder = rejoinder.Responder.load(
        model, approved=read_replies(approved), macros=read_replies(macros), block=read_list(block)
    )
    print(_HELP, file=sys.stderr)
    turns: list[str] = []
    offered: dict[str, str] = {}
    seen: list[str] = []

    def offer(like: str = "") -> None:
        answer = responder.suggest(turns, n, seed=seed, always=always, others=seen[-_MAX_RULED_OUT:], like=like)
        offered.clear()
        offered.update({str(number): found.text for number, found in enumerate(answer, start=1)})
        seen.extend(offered.values())
        print(numbered(offered.values(), answer.reason), flush=True)

    while (line := _ask("you (a number, Enter for 1, or your own words): " if len(turns) % 2 else "them: ")) != "/quit":
        if line == "/new":
            turns.clear()
        elif len(turns) % 2 and line == "/others":
            offer()
        elif len(turns) % 2 and line.startswith("/like "):
            offer(offered.get(example := line.removeprefix("/like ").strip(), example))
        elif len(turns) % 2:
            turns += filter(None, [offered.get(line or "1", line)])
        elif line:
            turns.append(line)
            seen.clear()
            offer()


def _ask(prompt: str) -> str:
    print(prompt, end="", file=sys.stderr, flush=True)
    return (sys.stdin.readline() or "/quit").strip()
