"""Which run a folder belongs to, and where its data lay. Paths stay out of the model's own files, which get shared."""

import json
from pathlib import Path

from pydantic import BaseModel, ValidationError

from rejoinder.readers.intake import Intake
from rejoinder.recipes.loading import Tables
from rejoinder.store import files
from rejoinder.store.config import FORMAT_VERSION

_FORMER_RECIPES = Path(__file__).with_name("former_recipes.json")  # the built-in ones of format 5; never change it


class RunRecord(BaseModel):
    format_version: int = FORMAT_VERSION  # in which the run began
    identity: str  # a hash of the data, the seed and the settings that shape the weights
    attempt: str = ""  # tells a run from an earlier one of the same identity that it overwrites
    corpus_digest: str  # of the conversations as read and split
    learned_digest: str = ""  # and as scrubbed; before format 4 it was not recorded
    data: list[Path]
    valid: list[Path]
    earlier_data: list[Path] = []  # of the runs that it carried on from
    given_digest: str = ""  # of the conversations before any was held out, or left out as learned already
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
        """As they were when the run began."""
        return json.loads(_FORMER_RECIPES.read_bytes()) if self.built_in is None else self.built_in

    def intake(self) -> Intake:
        """For reading files as the run did."""
        return Intake(self.columns, self.dates, self.encoding)


def read_run_record(folder: Path) -> RunRecord | None:
    try:
        return RunRecord.model_validate_json((folder / files.RUN_FOLDER / files.RUN_RECORD).read_bytes())
    except (OSError, ValidationError):
        return None


def record_of_run(folder: Path, run: str) -> RunRecord | None:
    """The folder's record, if it is that of the run of this name."""
    record = read_run_record(folder)
    return record if record and record.name == run else None


def write_run_record(folder: Path, record: RunRecord) -> None:
    with files.replacing(folder / files.RUN_FOLDER / files.RUN_RECORD) as draft:
        draft.write_text(record.model_dump_json(indent=2), encoding="utf-8")
