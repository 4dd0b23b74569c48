"""`rejoinder inspect`, and how its findings are worded."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rejoinder.cli.options import Columns, Data, Dates, Encoding, Json, Keep, ReplyAs, parse_columns, read_list
from rejoinder.cli.terminal import printable
from rejoinder.errors import RejoinderError
from rejoinder.store.files import replacing

if TYPE_CHECKING:
    from rejoinder.dialogues.dialogue import Dialogue
    from rejoinder.readers.inspection import Inspection
    from rejoinder.readers.intake import Track

_MAX_LISTED = 10
_EXAMPLE_CHARACTERS = 160  # of each turn that is shown


def inspect(
    data: Data,
    reply_as: ReplyAs = None,
    columns: Columns = None,
    dates: Dates = None,
    encoding: Encoding = None,
    keep: Keep = None,
    write: Annotated[
        Path | None, typer.Option(metavar="FILE.jsonl", help="Write the conversations, cleaned and scrubbed.")
    ] = None,
    write_replies: Annotated[
        Path | None, typer.Option(metavar="FILE.txt", help="Write the replies that recur, to edit for --approved.")
    ] = None,
    scrub_all: Annotated[bool, typer.Option("--all", help="Scrub all of a large log, and not a sample.")] = False,
    as_json: Json = False,
) -> None:
    """Show what training would make of some files: what is read, learned, dropped and scrubbed."""
    from rejoinder.dialogues.dialogue import as_lines
    from rejoinder.readers import inspection
    from rejoinder.readers.intake import Intake

    outputs = [path for path in (write, write_replies) if path]
    _check_new(outputs)
    scrub_whole = scrub_all or bool(outputs)
    with _progress() as track, ExitStack() as drafts:
        intake = Intake(parse_columns(columns), dates, encoding, track=track)
        report, scrubbed, learned = inspection.inspect(data, reply_as or (), read_list(keep) or (), intake, scrub_whole)
        if outputs and not report.repliers:
            raise RejoinderError(f"Nothing was written. {report.verdict}")
        if write:  # neither draft takes its name until both are whole
            _write(drafts.enter_context(replacing(write)), as_lines(scrubbed))
        if write_replies:
            _write(drafts.enter_context(replacing(write_replies)), _recurring(learned))
    if as_json:
        print(json.dumps(asdict(report)))
    else:
        print(printable("\n".join(_lines(report))))


def _check_new(paths: list[Path]) -> None:
    if len({path.resolve() for path in paths}) < len(paths):
        raise RejoinderError("--write and --write-replies need different files.")
    for path in paths:
        if path.exists():
            raise RejoinderError(f"{path} already exists. Choose another name.")
        if not path.parent.is_dir():
            raise RejoinderError(f"{path}: there is no folder {path.parent}.")


@contextmanager
def _progress() -> Iterator["Track"]:
    """Show a bar for each stage, but only on a terminal."""
    from rejoinder.readers.intake import untracked

    if not sys.stderr.isatty():
        yield untracked
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:

        def track(items: Iterable[Any], stage: str, total: int | None) -> Iterator[Any]:
            task = progress.add_task(stage, total=total)
            yield from progress.track(items, total, task_id=task)
            progress.remove_task(task)

        yield track


def _write(path: Path, lines: Iterable[str]) -> None:
    path.touch(mode=0o600)  # scrubbed conversations are still not for every account on the machine
    with path.open("w", encoding="utf-8") as file:
        file.writelines(lines)


def _recurring(learned: Iterable["Dialogue"]) -> Iterator[str]:
    """Return a line for each reply that is common enough to keep, in its commonest spelling."""
    from rejoinder.dialogues.spool import held
    from rejoinder.readers.inspection import stock_replies
    from rejoinder.readers.lists import as_entry
    from rejoinder.suggest.duplicates import dedup_key

    spellings: dict[object, str] = {}
    for reply in stock_replies(held(learned)):
        spellings.setdefault(dedup_key(reply), reply)
    return map(as_entry, spellings.values())


def _lines(report: "Inspection") -> Iterator[str]:
    for turns in report.examples:
        for turn in turns:
            text = " ".join(turn["content"].split())
            yield f"{turn['role']:>9}: {text[:_EXAMPLE_CHARACTERS]}"
        yield ""
    yield f"Files:     {_listed(f'{name} ({kind})' for name, kind in report.files.items())}"
    yield f"Read:      {report.conversations:,} conversations, {report.turns:,} turns"
    unit = ", counted by conversation" if report.speakers else ""
    yield f"Speakers:  {_counted(report.speakers, 'none named')}{unit}"
    yield f"Learned:   {report.replies:,} replies by {_listed(report.repliers) or 'nobody yet'}"
    yield f"Dropped:   {_counted(report.dropped, 'nothing')}"
    if report.scrubbed_conversations < report.conversations:
        yield (
            f"Sample:    what follows is from {report.scrubbed_conversations:,} of the conversations. In the whole, "
            "fewer words are rare and more figures may be standing; --all shows them"
        )
    yield f"Scrubbed:  {_counted(report.scrubbed, 'nothing')}"
    yield f"Too rare:  {report.rare_share:.1%} of words are hidden in training, since they could be someone's name"
    for note in report.notes:
        yield f"Note:      {note}"
    if report.standing:
        yield f"Standing:  figures that a suggestion may state unprompted: {_listed(map(repr, report.standing))}"
    if report.keep_proposals:
        yield "\nYour side gave these out often. List those that are your own, one a line, in a file for --keep:"
        for value, count in report.keep_proposals.items():
            yield f"  {value}  ({count} conversations)"
    yield f"\n{report.verdict}"


def _listed(items: Iterable[str]) -> str:
    listed = list(items)
    more = f" and {len(listed) - _MAX_LISTED:,} more" if len(listed) > _MAX_LISTED else ""
    return ", ".join(listed[:_MAX_LISTED]) + more


def _counted(counts: Mapping[str, int], otherwise: str) -> str:
    return _listed(f"{name} ({count:,})" for name, count in counts.items()) or otherwise
