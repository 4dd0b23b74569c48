"""A module per file format. The format is told from the content, so a file's name does not matter."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from rejoinder.cleaning import clean
from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.errors import RejoinderError
from rejoinder.readers import records, tables
from rejoinder.readers.containers import sources
from rejoinder.readers.formats import chatlog, dailydialog, mail, parlai, subtitles, whatsapp
from rejoinder.readers.intake import Intake
from rejoinder.readers.text import Source, UnknownFormatError

_READERS = (whatsapp, parlai, subtitles, tables, dailydialog, chatlog)


def read_dialogues(paths: Sequence[Path], intake: Intake | None = None) -> list[Dialogue]:
    """`intake` says how to read them, and is told what was found."""
    return list(stream_dialogues(paths, intake))


def stream_dialogues(paths: Sequence[Path], intake: Intake | None = None) -> Iterator[Dialogue]:
    if not paths:
        raise RejoinderError("No data file was given.")
    return _Reading(intake or Intake()).dialogues(paths)


class _Reading:
    """One pass over some files. Threads that may be spread over several come last."""

    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._records = records.RecordReader(intake)
        self._mailbox = mail.Mailbox(intake)
        self._turns = 0

    def dialogues(self, paths: Sequence[Path]) -> Iterator[Dialogue]:
        for path in paths:
            before = self._found()
            yield from self._cleaned(self._read_path(path))
            if self._found() == before:
                raise self._nothing_in([path])
        yield from self._cleaned(chain(self._records.gathered(), self._mailbox.dialogues()))
        if not self._turns:
            raise self._nothing_in(paths)

    def _found(self) -> int:
        return self._turns + self._records.records_gathered + self._mailbox.mails_read

    def _cleaned(self, dialogues: Iterable[Dialogue]) -> Iterator[Dialogue]:
        for dialogue in dialogues:
            cleaned = clean(dialogue, self._intake.dropped)
            self._turns += len(cleaned.turns)
            yield cleaned

    def _nothing_in(self, paths: Sequence[Path]) -> RejoinderError:
        dropped = ", ".join(f"{reason} ({count})" for reason, count in self._intake.dropped.most_common() if count)
        causes = [*([f"Dropped: {dropped}."] if dropped else []), *sorted(self._intake.notes)]
        return RejoinderError(" ".join([f"{', '.join(map(str, paths[:5]))}: there are no messages.", *causes]))

    def _read_path(self, path: Path) -> Iterator[Dialogue]:
        """Where a folder, zip file or workbook holds other things as well, those are skipped."""
        unknown = list[RejoinderError]()
        known = False
        for source in sources(path, self._intake.encoding):
            try:
                yield from self._read_source(source)
                known = True
            except UnknownFormatError as error:
                self._intake.files[str(source.name)] = "skipped: empty, or of no known format"
                unknown.append(error)
        if not known:
            raise unknown[0] if unknown else RejoinderError(f"{path} holds no file of a known kind.")

    def _read_source(self, source: Source) -> Iterable[Dialogue]:
        path = source.name
        intake = self._intake
        if source.first_line:
            return self._records.parse_block(source.text(), path, source.first_line)
        if mail.recognises(source):  # by its bytes, since each mail declares its own encoding
            intake.files[str(path)] = mail.NAME
            self._mailbox.add(source)
            return ()
        head = source.head()
        if records.recognises(head):
            return self._records.parse(source.text(), path)
        for reader in (tables,) if tables.opens_with_header(head, intake) else _READERS:
            if reader.recognises(head, intake):
                intake.files[str(path)] = reader.NAME
                return tables.parse(source, intake) if reader is tables else reader.parse(source.text(), path, intake)
        raise UnknownFormatError(
            f"{path}, line 1: not a known format. If it is a table, name its columns: --column conversation=NAME "
            "--column speaker=NAME --column text=NAME, or --column context=NAME --column reply=NAME, "
            "or --column transcript=NAME."
        )
