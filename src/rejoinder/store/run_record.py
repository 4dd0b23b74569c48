"""What a folder records of its run: where its data lay, which conversations it learned, and whom it must forget.

Paths stay out of the model's own files, which people share.
"""

from collections.abc import Iterable
from hashlib import blake2b
from pathlib import Path

from pydantic import BaseModel, ValidationError

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.privacy.forgetting import Forgotten
from rejoinder.readers.intake import Intake
from rejoinder.recipes.loading import Tables
from rejoinder.store import files
from rejoinder.store.config import FORMAT_VERSION
from rejoinder.store.migration import former_recipes

_FINGERPRINT_BYTES = 8


class RunRecord(BaseModel):
    """Which run a folder belongs to, and how that read its data."""

    format_version: int = FORMAT_VERSION  # the format in which the run began
    identity: str  # a hash of the data, the seed and the settings that shape the weights
    attempt: str = ""  # tells a run from an earlier one of the same identity that it overwrites
    corpus_digest: str  # a hash of the conversations as read and split
    learned_digest: str = ""  # a hash of them as scrubbed; recorded since format 4
    data: list[Path]
    valid: list[Path]
    earlier_data: list[Path] = []  # the logs of the runs that it carried on from
    given_digest: str = ""  # a hash of the conversations before any was held out, or left out as learned already
    reply_as: list[str]
    seed: int
    columns: dict[str, str] = {}
    dates: str | None = None
    encoding: str | None = None
    revisions: dict[str, str] = {}  # the commit of each base model that came from the hub
    built_in: dict[str, Tables] | None = None  # the built-in recipe that it rests on; recorded since format 6

    @property
    def name(self) -> str:
        return self.identity + self.attempt

    @property
    def all_data(self) -> list[Path]:
        return list(dict.fromkeys([*self.earlier_data, *self.data]))

    def built_in_recipes(self) -> dict[str, Tables]:
        """Give the built-in recipes as they were when the run began."""
        return former_recipes() if self.built_in is None else self.built_in

    def intake(self) -> Intake:
        """Give the options with which the run read its files."""
        return Intake(self.columns, self.dates, self.encoding)


def read_run_record(folder: Path) -> RunRecord | None:
    try:
        return RunRecord.model_validate_json((folder / files.RUN_FOLDER / files.RUN_RECORD).read_bytes())
    except (OSError, ValidationError):
        return None


def record_of_run(folder: Path, run: str) -> RunRecord | None:
    """Give the folder's record, if it is that of the run of this name."""
    record = read_run_record(folder)
    return record if record and record.name == run else None


def write_run_record(folder: Path, record: RunRecord) -> None:
    with files.replacing(folder / files.RUN_FOLDER / files.RUN_RECORD) as draft:
        draft.write_text(record.model_dump_json(indent=2), encoding="utf-8")


def fingerprint(dialogue: Dialogue) -> bytes:
    """A short hash, by which a training conversation is known again even if its file has changed."""
    text = "\n".join(turn.text for turn in dialogue.turns)
    return blake2b(text.encode(errors="replace"), digest_size=_FINGERPRINT_BYTES).digest()


def write_fingerprints(folder: Path, trained_on: Iterable[bytes]) -> None:
    with files.replacing(folder / files.RUN_FOLDER / files.FINGERPRINTS) as draft:
        draft.write_bytes(b"".join(sorted(set(trained_on))))


def read_fingerprints(folder: Path, run: str) -> set[bytes]:
    """The set is empty if the folder has none for the run of this name, as before format 4."""
    path = folder / files.RUN_FOLDER / files.FINGERPRINTS
    if not record_of_run(folder, run) or not path.is_file():
        return set()
    content = path.read_bytes()
    return {content[start : start + _FINGERPRINT_BYTES] for start in range(0, len(content), _FINGERPRINT_BYTES)}


def read_forgotten(folder: Path) -> Forgotten:
    """Read the list of forgotten customers. It outlasts every run in the folder, and goes with a model to the next."""
    if not (folder / files.FORGOTTEN).exists():
        return Forgotten()
    advice = "Restore it from a copy. Without it, forgotten customers who are still in a log would be learned again."
    with files.reading(folder / files.FORGOTTEN, advice) as path:
        return Forgotten.model_validate_json(path.read_bytes())


def write_forgotten(folder: Path, forgotten: Forgotten) -> None:
    if forgotten.hashes:
        with files.replacing(folder / files.FORGOTTEN) as draft:
            draft.write_text(forgotten.model_dump_json(indent=0), encoding="utf-8")
