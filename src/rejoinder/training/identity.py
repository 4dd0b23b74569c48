"""What makes a run the same run, so that a repeated command resumes it."""

import hashlib
from pathlib import Path

from rejoinder.corpus.speakers import pseudonym
from rejoinder.recipes.loading import changed
from rejoinder.recipes.settings import Recipe
from rejoinder.store import files
from rejoinder.store.config import holds_model, read_config
from rejoinder.store.run_record import RunRecord, read_run_record

# Settings that may change while a run stays the same run.
_FREE_SETTINGS: dict[str, bool | set[str]] = {
    "name": True,
    "reply": True,
    "training": {
        "minutes",
        "steps",
        "most_epochs",
        "checkpoint_seconds",
        "precision",
        "checked_replies",
        "from_starter",
    },
}


def run_identity(recipe: Recipe, corpus_digest: str, seed: int) -> str:
    shaping = recipe.model_dump_json(exclude=_FREE_SETTINGS, exclude_defaults=True)  # unchanged by later settings
    return hashlib.sha256(f"{corpus_digest} {seed} {shaping}".encode()).hexdigest()


def begun_in_version_1(
    folder: Path, recipe: Recipe, now: RunRecord, overwrite: bool
) -> tuple[Recipe, RunRecord] | None:
    """If the folder holds this very run from format version 1: its recipe, which did not scrub, and its record.

    Readers have since learned to drop more, so files that were not touched may now give another corpus.
    """
    old, unscrubbed = read_run_record(folder), changed(recipe, {"privacy.scrub": False})
    if not old or old.format_version != 1 or old.identity != run_identity(unscrubbed, old.corpus_digest, now.seed):
        return None
    if overwrite and holds_model(folder) and read_config(folder).run == old.name:
        return None
    recorded = (folder / files.RUN_FOLDER / files.RUN_RECORD).stat().st_mtime
    same_files = (old.data, old.valid, list(map(pseudonym, old.reply_as))) == (now.data, now.valid, now.reply_as)
    untouched = same_files and all(path.stat().st_mtime <= recorded for path in (*now.data, *now.valid))
    if old.corpus_digest != now.corpus_digest and not untouched:
        return None
    return unscrubbed, old.model_copy(update={"data": now.data, "valid": now.valid})
