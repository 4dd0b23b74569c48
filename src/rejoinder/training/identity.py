"""What makes a run the same run, so that a repeated command resumes it."""

import hashlib
from pathlib import Path

from rejoinder.recipes.loading import changed
from rejoinder.recipes.settings import Recipe
from rejoinder.store.run_record import read_run_record

# Settings that may change while a run stays the same run.
_FREE_SETTINGS: dict[str, bool | set[str]] = {
    "name": True,
    "reply": True,
    "training": {"minutes", "steps", "most_epochs", "checkpoint_seconds", "precision", "checked_replies"},
}


def run_identity(recipe: Recipe, corpus_digest: str, seed: int) -> str:
    shaping = recipe.model_dump_json(exclude=_FREE_SETTINGS, exclude_defaults=True)  # unchanged by later settings
    return hashlib.sha256(f"{corpus_digest} {seed} {shaping}".encode()).hexdigest()


def as_begun_in_version_1(folder: Path, recipe: Recipe, corpus_digest: str, seed: int) -> Recipe | None:
    """The recipe without scrubbing, if the folder holds this very run from before there was any."""
    if not recipe.privacy.scrub or (record := read_run_record(folder)) is None or record.format_version != 1:
        return None
    unscrubbed = changed(recipe, {"privacy.scrub": False})
    return unscrubbed if record.identity == run_identity(unscrubbed, corpus_digest, seed) else None
