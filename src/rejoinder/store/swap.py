"""Putting a new model in place of a folder's old one, so that at every moment the folder holds one of them whole.

The new one is written to a folder of its own. Renaming that to `files.READY` is the single step that makes it the
model: from then on, readers look there first for each file. Moving the files up only tidies, and is redone after a
crash.
"""

import shutil
from pathlib import Path

from rejoinder.store import files
from rejoinder.store.config import read_config

_ARRIVING = "arriving"  # what a new run folder is renamed to, once the old run's files are gone


def swap_in(staged: Path, folder: Path) -> None:
    """Make the model in `staged` that of `folder`. If `staged` has a run folder, that replaces the old one too."""
    staged.replace(folder / files.READY)
    finish_swap(folder)


def finish_swap(folder: Path) -> None:
    """Move the files of a model that was swapped in to their places, if there are any."""
    ready = folder / files.READY
    if not ready.is_dir():
        return
    run_folder = folder / files.RUN_FOLDER
    if (ready / files.RUN_FOLDER).exists():
        for name in files.RUN_FILES:
            files.remove(run_folder / name)
        (ready / files.RUN_FOLDER).replace(ready / _ARRIVING)
    _move(files.RUN_FILES, ready / _ARRIVING, run_folder)
    files.remove(folder / files.SAVING)  # a run that was killed may have left it
    wanted = read_config(folder).files
    for name in files.MODEL_FILES:
        files.remove(files.draft_of(folder / name) if name in wanted else folder / name)
    _move(files.MODEL_FILES, ready, folder)
    shutil.rmtree(ready)


def _move(names: tuple[str, ...], source: Path, target: Path) -> None:
    for name in names:
        if (source / name).exists():
            (source / name).replace(target / name)
