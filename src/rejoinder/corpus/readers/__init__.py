"""A module per file format. The format is told from the content, so a file's name does not matter."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from rejoinder.corpus.dialogue import Dialogue
from rejoinder.corpus.readers import dailydialog, parlai, records, subtitles, table, whatsapp
from rejoinder.corpus.readers.containers import sources
from rejoinder.corpus.readers.intake import MEDIA, Intake
from rejoinder.corpus.readers.text import UnknownFormatError
from rejoinder.errors import RejoinderError

_READERS = (records, whatsapp, parlai, subtitles, table, dailydialog)
_MEDIUM = "media|image|photo|picture|video|audio|voice message|sticker|gif|file|document|attachment|contact card"
_PLACEHOLDER = re.compile(
    rf"<(?:{_MEDIUM})(?: omitted)?>|\[(?:{_MEDIUM})(?: omitted|: [^\]]*)?\]|(?:{_MEDIUM}) omitted|<attached: [^>]*>"
    r"|.{1,200}\.\w{2,4} \((?:file attached|datei angehängt|archivo adjunto|fichier joint|arquivo anexado)\)"
    r"|(?:this message was deleted|you deleted this message|diese nachricht wurde gelöscht|se eliminó este mensaje"
    r"|ce message a été supprimé|данное сообщение удалено|missed (?:voice|video) call)\.?|\[deleted\]",
    re.IGNORECASE,
)


def read_dialogues(paths: Sequence[Path], intake: Intake | None = None) -> list[Dialogue]:
    """`intake` says how to read them, and is told what was found."""
    return list(stream_dialogues(paths, intake))


def stream_dialogues(paths: Sequence[Path], intake: Intake | None = None) -> Iterator[Dialogue]:
    if not paths:
        raise RejoinderError("No data file was given.")
    intake = intake or Intake()
    return (_without_placeholders(dialogue, intake) for path in paths for dialogue in _read_path(path, intake))


def _read_path(path: Path, intake: Intake) -> Iterator[Dialogue]:
    """Where a folder, zip file or workbook holds other things as well, those are skipped."""
    unknown, known = list[RejoinderError](), False
    for name, text, line in sources(path):
        try:
            yield from records.parse_block(text(), name, intake, line) if line else _read_text(text(), name, intake)
            known = True
        except UnknownFormatError as error:
            intake.files[str(name)] = "skipped: empty, or of no known format"
            unknown.append(error)
    if not known:
        raise unknown[0] if unknown else RejoinderError(f"{path} holds no file of a known kind.")


def _read_text(text: str, path: Path, intake: Intake) -> list[Dialogue]:
    surely_a_table = not records.recognises(text, intake) and table.opens_with_header(text, intake)
    for reader in (table,) if surely_a_table else _READERS:
        if reader.recognises(text, intake):
            intake.files[str(path)] = reader.NAME
            return reader.parse(text, path, intake)
    raise UnknownFormatError(
        f"{path}, line 1: not a known format. If it is a table, name its columns: --column conversation=NAME "
        "--column speaker=NAME --column text=NAME, or --column context=NAME --column reply=NAME."
    )


def _without_placeholders(dialogue: Dialogue, intake: Intake) -> Dialogue:
    turns = []
    for turn in dialogue.turns:
        lines = turn.text.split("\n")
        kept = [line for line in lines if not _PLACEHOLDER.fullmatch(line)]
        intake.dropped[MEDIA] += len(lines) - len(kept)
        turns += [turn] if kept == lines else [replace(turn, text="\n".join(kept))] * bool(kept)
    return replace(dialogue, turns=tuple(turns))
