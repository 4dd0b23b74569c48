"""Deciding whether a run may write to a folder, without ever harming files that are not ours."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from rejoinder.errors import RejoinderError
from rejoinder.store import files
from rejoinder.store.config import holds_model, is_finished, read_config
from rejoinder.store.run_record import RunRecord, read_run_record, write_run_record
from rejoinder.store.swap import finish_swap
from rejoinder.training.identity import difference

_LOCK = ".rejoinder.lock"


def run_to_resume(folder: Path, now: RunRecord, overwrite: bool) -> RunRecord | None:
    """Give the folder's record, if it is of this very run. Raises if the run may not use the folder."""
    if not folder.exists():
        return None
    if not folder.is_dir():
        raise RejoinderError(f"--out {folder} is a file, not a folder.")
    record = read_run_record(folder)
    has_model = holds_model(folder)
    _refuse_name_clashes(folder, has_record=record is not None, has_model=has_model)
    cause = difference(record, now) if record else None
    if record and not cause and may_go_on(folder, record, overwrite):
        return record
    if overwrite:
        return None
    if record or has_model:
        raise RejoinderError(
            f"{folder} holds another run: {cause or 'its checkpoint is gone'}. "
            "It is left as it is. Choose another --out, or pass --overwrite to replace it."
        )
    others = _other_files(folder)
    if others and folder.name != files.NEXT:
        raise RejoinderError(
            f"{folder} already has files in it, such as {others[0].name}. "
            "Choose another --out, or pass --overwrite to write the model beside them."
        )
    return None


def may_go_on(folder: Path, record: RunRecord, overwrite: bool) -> bool:
    """Repeating an interrupted command resumes it, --overwrite or not."""
    if not is_finished(folder, record.name):
        return True
    if not read_config(folder).recipe.has_network:
        return True  # a memory is simply made again
    return not overwrite and (folder / files.RUN_FOLDER / files.CHECKPOINT).exists()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / _LOCK, timeout=0):
            yield
    except Timeout:
        raise RejoinderError(f"Another run is writing to {folder} right now.") from None


def recover(folder: Path) -> None:
    """Tidy up after a run that was cut off while its model was swapped in."""
    if (folder / files.READY).exists():
        with locked(folder):
            finish_swap(folder)


def holds_another(folder: Path, now: RunRecord, overwrite: bool) -> bool:
    """Whether it has a model or a run that this run cannot simply go on with."""
    if record := read_run_record(folder):
        return bool(difference(record, now)) or not may_go_on(folder, record, overwrite)
    return holds_model(folder)


def folder_for_next_run(folder: Path) -> Path:
    """Give the place for a run that must leave the folder's own run whole until it has finished."""
    _refuse_name_clashes(folder, has_record=read_run_record(folder) is not None, has_model=holds_model(folder))
    return folder / files.RUN_FOLDER / files.NEXT


def claim(folder: Path, record: RunRecord, overwrite: bool) -> RunRecord:
    """Make the folder this run's, and give the record under which it goes on."""
    if earlier := run_to_resume(folder, record, overwrite):
        record = record.model_copy(update={"attempt": earlier.attempt})
    else:
        _start_afresh(folder)
    write_run_record(folder, record)  # the data may have moved
    return record


def _start_afresh(folder: Path) -> None:
    """Drop an earlier run's state. Its model stays usable until the new one replaces it."""
    (folder / files.RUN_FOLDER).mkdir(parents=True, exist_ok=True)
    for name in {*files.RUN_FILES, files.NEXT} - {files.RUN_RECORD}:
        files.remove(folder / files.RUN_FOLDER / name)


def _other_files(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.iterdir()) if path.name not in (_LOCK, files.FORGOTTEN, ".DS_Store")]


def _refuse_name_clashes(folder: Path, has_record: bool, has_model: bool) -> None:
    """A file under one of our names is ours if our config vouches for it, or a format-5 run was cut off saving."""
    was_saving = has_record and files.draft_of(folder / files.CONFIG).exists()
    doubtful: list[Path] = []
    if not was_saving:
        vouched = _files_of_model(folder) if has_model else ()
        doubtful += [folder / name for name in files.MODEL_FILES if name not in vouched]
    if not has_record:
        doubtful += [folder / files.RUN_FOLDER / name for name in files.RUN_FILES]
    for path in doubtful:
        if path.exists():
            raise RejoinderError(f"{path} is not Rejoinder's, and training would replace it. Choose another --out.")


def _files_of_model(folder: Path) -> Sequence[str]:
    try:
        return read_config(folder).files
    except RejoinderError:  # a damaged config, or a later release's, vouches for all
        return files.MODEL_FILES
