"""A folder's list of forgotten customers. It outlasts every run in the folder, and goes with a model to the next."""

from pathlib import Path

from rejoinder.privacy.forgetting import Forgotten
from rejoinder.store import files


def read_forgotten(folder: Path) -> Forgotten:
    if not (folder / files.FORGOTTEN).exists():
        return Forgotten()
    advice = "Restore it from a copy. Without it, forgotten customers who are still in a log would be learned again."
    with files.reading(folder / files.FORGOTTEN, advice) as path:
        return Forgotten.model_validate_json(path.read_bytes())


def write_forgotten(folder: Path, forgotten: Forgotten) -> None:
    if forgotten.hashes:
        with files.replacing(folder / files.FORGOTTEN) as draft:
            draft.write_text(forgotten.model_dump_json(indent=0), encoding="utf-8")
