"""Reading conversations from files. The format is told from the content, so a file's name does not matter.

`containers` unpacks a path into `Source`s, a reader from `formats`, `tables` or `messages` turns each into dialogues,
and those are cleaned. Throughout the package, a `place` is the file and line or entry that an error message names.
"""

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

_TEXT_FORMATS = (whatsapp, parlai, subtitles, tables, dailydialog, chatlog)  # in the order in which they are tried


def read_dialogues(paths: Sequence[Path], intake: Intake | None = None) -> list[Dialogue]:
    """The cleaned conversations in some files. `intake` holds the options, and collects what was found and dropped."""
    return list(stream_dialogues(paths, intake))


def stream_dialogues(paths: Sequence[Path], intake: Intake | None = None) -> Iterator[Dialogue]:
    """The same conversations, one at a time."""
    if not paths:
        raise RejoinderError("No data file was given.")
    return _FileReader(intake or Intake()).dialogues(paths)


class _FileReader:
    """Makes one pass over some files. Threads that may be spread over several files come last."""

    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._records = records.RecordReader(intake)
        self._mailbox = mail.Mailbox(intake)
        self._turns_read = 0

    def dialogues(self, paths: Sequence[Path]) -> Iterator[Dialogue]:
        for path in paths:
            before = self._items_read()
            yield from self._cleaned(self._read_path(path))
            if self._items_read() == before:
                raise self._no_messages_error([path])
        yield from self._cleaned(chain(self._records.gathered(), self._mailbox.dialogues()))
        if self._turns_read == 0:
            raise self._no_messages_error(paths)

    def _items_read(self) -> int:
        return self._turns_read + self._records.records_gathered + self._mailbox.mails_read

    def _cleaned(self, dialogues: Iterable[Dialogue]) -> Iterator[Dialogue]:
        for dialogue in dialogues:
            cleaned = clean(dialogue, self._intake.dropped)
            self._turns_read += len(cleaned.turns)
            yield cleaned

    def _no_messages_error(self, paths: Sequence[Path]) -> RejoinderError:
        sentences = [f"{', '.join(map(str, paths[:5]))}: there are no messages."]
        dropped = ", ".join(f"{reason} ({count})" for reason, count in self._intake.dropped.most_common() if count)
        if dropped:
            sentences.append(f"Dropped: {dropped}.")
        sentences += sorted(self._intake.notes)
        return RejoinderError(" ".join(sentences))

    def _read_path(self, path: Path) -> Iterator[Dialogue]:
        """Whatever else a folder, zip file or workbook holds is skipped, provided that something in it is read."""
        errors: list[UnknownFormatError] = []
        has_known_format = False
        for source in sources(path, self._intake.encoding):
            try:
                yield from self._read_source(source)
                has_known_format = True
            except UnknownFormatError as error:
                self._intake.files[str(source.name)] = "skipped: empty, or of no known format"
                errors.append(error)
        if not has_known_format:
            raise errors[0] if errors else RejoinderError(f"{path} holds no file of a known kind.")

    def _read_source(self, source: Source) -> Iterable[Dialogue]:
        path = source.name
        intake = self._intake
        if source.first_line:
            return self._records.parse_block(source.text(), path, source.first_line)
        if mail.recognises(source):  # This comes before decoding, since each mail declares its own encoding.
            intake.files[str(path)] = mail.NAME
            self._mailbox.add(source)
            return ()
        head = source.head()
        if records.recognises(head):
            return self._records.parse(source.text(), path)
        readers = (tables,) if tables.opens_with_header(head, intake) else _TEXT_FORMATS
        for reader in readers:
            if reader.recognises(head, intake):
                intake.files[str(path)] = reader.NAME
                return reader.parse(source, intake)
        raise UnknownFormatError(
            f"{path}, line 1: not a known format. If it is a table, name its columns: --column conversation=NAME "
            "--column speaker=NAME --column text=NAME, or --column context=NAME --column reply=NAME, "
            "or --column transcript=NAME."
        )
