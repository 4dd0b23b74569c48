"""Training anything that is not a run's last stage, in a folder of its own, so that it resumes."""

import json
from contextlib import ExitStack
from pathlib import Path

from filelock import FileLock
from rich.console import Console

from rejoinder.model.base import Trainable
from rejoinder.recipes.settings import Recipe
from rejoinder.training.batches import Batches
from rejoinder.training.checkpoint import Checkpoint
from rejoinder.training.loop import Trainer
from rejoinder.training.team import the_team

_FINISHED = "finished.json"


def run_stage(
    trainable: Trainable, recipe: Recipe, train: Batches, valid: Batches, folder: Path, console: Console
) -> None:
    """Leave the stage's final weights in `trainable`. A finished stage stays as it is, whatever its budget becomes."""
    team = the_team()
    with ExitStack() as lock:
        team.from_leader(lambda: folder.mkdir(parents=True, exist_ok=True))
        if team.leads:
            lock.enter_context(FileLock(folder / ".lock"))
        trainer = Trainer(trainable, recipe, train, valid, {}, folder)
        if checkpoint := team.from_leader(lambda: Checkpoint.found_in(folder)):
            trainer.restore(checkpoint)
        if team.from_leader((folder / _FINISHED).exists):
            trainer.keep_best()
        else:
            trainer.run(console)
            team.from_leader(lambda: (folder / _FINISHED).write_text(json.dumps({"steps": trainer.state.step})))
