"""The folder in which a run works, held under a lock from the first write to the last."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from rejoinder.errors import RejoinderError
from rejoinder.store import files
from rejoinder.store.run_record import RunRecord, read_run_record, write_forgotten
from rejoinder.store.swap import swap_in
from rejoinder.training.output_folder import claim, folder_for_next_run, holds_another, locked, run_to_resume
from rejoinder.training.processes import Processes
from rejoinder.training.run import Run


@dataclass
class Workspace:
    folder: Path
    is_staged: bool  # whether it lies within the output folder, whose own run it replaces only once it has finished
    record: RunRecord
    overwrite: bool
    processes: Processes

    @property
    def run_folder(self) -> Path:
        return self.folder / files.RUN_FOLDER

    def claim(self) -> None:
        """Make the folder this run's. Until then, any other run's checkpoint in it is whole."""
        self.record = self.processes.run_on_main(lambda: claim(self.folder, self.record, self.overwrite))


@contextmanager
def open_workspace(run: Run) -> Iterator[Workspace]:
    """Raises if the run may not use the output folder, without leaving even a lock file in it."""
    command = run.command
    out = command.out
    on_main = command.processes.run_on_main
    is_staged = on_main(lambda: _must_stage(run))
    folder = on_main(lambda: folder_for_next_run(out)) if is_staged else out
    overwrite = command.overwrite or (is_staged and bool(command.forget))
    resumed = on_main(lambda: run_to_resume(folder, run.record, overwrite))
    record = run.record.model_copy(update={"revisions": on_main(lambda: _base_revisions(run, resumed))})
    with ExitStack() as lock:
        on_main(lambda: lock.enter_context(locked(out)))
        if on_main(lambda: read_run_record(out) != run.existing_record):
            raise RejoinderError(f"Another run has just changed {out}. Repeat the command.")
        on_main(lambda: write_forgotten(out, run.forgotten))
        yield Workspace(folder, is_staged, record, overwrite, command.processes)
        if is_staged:
            on_main(lambda: swap_in(folder, out))


def _must_stage(run: Run) -> bool:
    """The folder's own run stays whole until one that is made from it, or in its place, has finished."""
    command = run.command
    if command.earlier:
        return command.earlier.is_in(command.out)
    return bool(command.forget) and holds_another(command.out, run.record, command.overwrite)


def _base_revisions(run: Run, resumed: RunRecord | None) -> dict[str, str]:
    """A base stays at the commit that the run began with."""
    if run.command.earlier:
        return run.command.earlier.model.config.revisions
    if not run.recipe.has_network:
        return {}
    if resumed and resumed.revisions:
        return resumed.revisions
    from rejoinder.training.base_model import base_revisions  # which imports torch

    return base_revisions(run.recipe.backbone)
