"""Which conversations a run trained on, so that evaluation can leave them out even if their files have changed."""

from collections.abc import Iterable
from hashlib import blake2b
from pathlib import Path

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.store import files
from rejoinder.store.run_record import record_of_run

_BYTES = 8


def fingerprint(dialogue: Dialogue) -> bytes:
    text = "\n".join(turn.text for turn in dialogue.turns)
    return blake2b(text.encode(errors="replace"), digest_size=_BYTES).digest()


def write_fingerprints(folder: Path, trained_on: Iterable[bytes]) -> None:
    with files.replacing(folder / files.RUN_FOLDER / files.FINGERPRINTS) as draft:
        draft.write_bytes(b"".join(sorted(set(trained_on))))


def read_fingerprints(folder: Path, run: str) -> set[bytes]:
    """Empty if the folder has none for the run of this name, as before format 4."""
    path = folder / files.RUN_FOLDER / files.FINGERPRINTS
    content = path.read_bytes() if record_of_run(folder, run) and path.is_file() else b""
    return {content[start : start + _BYTES] for start in range(0, len(content), _BYTES)}
