import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rejoinder.cli.options import Columns, Data, Dates, Json, Keep, ReplyAs, parse_columns, read_list
from rejoinder.cli.terminal import printable
from rejoinder.errors import RejoinderError

if TYPE_CHECKING:
    from rejoinder.corpus.inspection import Inspection

_MOST_LISTED = 10


def inspect(
    data: Data,
    reply_as: ReplyAs = None,
    columns: Columns = None,
    dates: Dates = None,
    keep: Keep = None,
    write: Annotated[
        Path | None, typer.Option(metavar="FILE.jsonl", help="Write the conversations, cleaned and scrubbed.")
    ] = None,
    write_replies: Annotated[
        Path | None, typer.Option(metavar="FILE.txt", help="Write the replies that recur, to edit for --approved.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show what training would make of some files: what is read, learned, dropped and scrubbed."""
    from rejoinder.corpus import inspection
    from rejoinder.corpus.lists import as_entry
    from rejoinder.corpus.readers.intake import Intake
    from rejoinder.corpus.writing import as_line
    from rejoinder.suggest.guards import gist

    if taken := [path for path in (write, write_replies) if path and path.exists()]:
        raise RejoinderError(f"{taken[0]} already exists. Choose another name.")
    intake = Intake(parse_columns(columns), dates)
    found, clean, recurring = inspection.inspect(data, reply_as or (), read_list(keep) or (), intake)
    commonest = {*{gist(reply): reply for reply in reversed(recurring)}.values()}  # of each reply's spellings
    entries = (as_entry(reply) for reply in recurring if reply in commonest)
    for path, lines in ((write, map(as_line, clean)), (write_replies, entries)):
        if path:
            with path.open("x", encoding="utf-8") as file:
                file.writelines(lines)
    print(json.dumps(asdict(found)) if as_json else printable("\n".join(_lines(found))))


def _lines(found: "Inspection") -> Iterator[str]:
    for turns in found.examples:
        yield from (f"{turn['role']:>9}: {' '.join(turn['content'].split())[:160]}" for turn in turns)
        yield ""
    yield f"Files:     {_listed(f'{name} ({kind})' for name, kind in found.files.items())}"
    yield f"Read:      {found.conversations:,} conversations, {found.turns:,} turns"
    yield f"Speakers:  {_counted(found.speakers, 'none named')}"
    yield f"Learned:   {found.replies:,} replies by {_listed(found.repliers) or 'nobody yet'}"
    yield f"Dropped:   {_counted(found.dropped, 'nothing')}"
    yield f"Scrubbed:  {_counted(found.scrubbed, 'nothing')}"
    yield f"Too rare:  {found.rare_share:.1%} of words are hidden in training, since they could be someone's name"
    yield from (f"Note:      {note}" for note in found.notes)
    if found.standing:
        yield f"Standing:  figures that a suggestion may state unprompted: {_listed(map(repr, found.standing))}"
    if found.keep_proposals:
        yield "\nYour side gave these out often. List those that are your own, one a line, in a file for --keep:"
        yield from (f"  {value}  ({count} conversations)" for value, count in found.keep_proposals.items())
    yield f"\n{found.verdict}"


def _listed(items: Iterable[str]) -> str:
    listed = list(items)
    return ", ".join(listed[:_MOST_LISTED]) + f" and {len(listed) - _MOST_LISTED:,} more" * (len(listed) > _MOST_LISTED)


def _counted(counts: Mapping[str, int], otherwise: str) -> str:
    return _listed(f"{name} ({count:,})" for name, count in counts.items()) or otherwise
