"""A module per file format. The format is told from the content, so a file's name does not matter."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rejoinder.corpus.cleaning import clean
from rejoinder.corpus.dialogue import Dialogue
from rejoinder.corpus.readers import dailydialog, parlai, records, subtitles, table, whatsapp
from rejoinder.corpus.readers.containers import sources
from rejoinder.corpus.readers.intake import Intake
from rejoinder.corpus.readers.text import Source, UnknownFormatError
from rejoinder.errors import RejoinderError

_READERS = (records, whatsapp, parlai, subtitles, table, dailydialog)


def read_dialogues(paths: Sequence[Path], intake: Intake | None = None) -> list[Dialogue]:
    """`intake` says how to read them, and is told what was found."""
    return list(stream_dialogues(paths, intake))


def stream_dialogues(paths: Sequence[Path], intake: Intake | None = None) -> Iterator[Dialogue]:
    if not paths:
        raise RejoinderError("No data file was given.")
    intake = intake or Intake()
    return (clean(dialogue, intake.dropped) for path in paths for dialogue in _read_path(path, intake))


def _read_path(path: Path, intake: Intake) -> Iterator[Dialogue]:
    """Where a folder, zip file or workbook holds other things as well, those are skipped."""
    unknown, known = list[RejoinderError](), False
    for source in sources(path, intake.encoding):
        try:
            yield from _read_source(source, intake)
            known = True
        except UnknownFormatError as error:
            intake.files[str(source.name)] = "skipped: empty, or of no known format"
            unknown.append(error)
    if not known:
        raise unknown[0] if unknown else RejoinderError(f"{path} holds no file of a known kind.")


def _read_source(source: Source, intake: Intake) -> Iterable[Dialogue]:
    path = source.name
    if source.first_line:
        return records.parse_block(source.text(), path, intake, source.first_line)
    head = source.head()
    surely_a_table = not records.recognises(head, intake) and table.opens_with_header(head, intake)
    for reader in (table,) if surely_a_table else _READERS:
        if reader.recognises(head, intake):
            intake.files[str(path)] = reader.NAME
            return table.parse(source, intake) if reader is table else reader.parse(source.text(), path, intake)
    raise UnknownFormatError(
        f"{path}, line 1: not a known format. If it is a table, name its columns: --column conversation=NAME "
        "--column speaker=NAME --column text=NAME, or --column context=NAME --column reply=NAME."
    )
