"""Reading a command's logs, and settling which run it asks for: the recipe, the split and the record."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from rejoinder.dialogues.corpus import Corpus
from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.errors import RejoinderError
from rejoinder.privacy.forgetting import Forgotten
from rejoinder.recipes.loading import CHAT_RECIPE, DEFAULT_RECIPE, built_in_part, load_recipe
from rejoinder.recipes.settings import Recipe
from rejoinder.store.config import TrainingSummary, is_finished
from rejoinder.store.former_split import with_recorded_split
from rejoinder.store.run_record import RunRecord, read_forgotten, read_run_record
from rejoinder.training import preparation
from rejoinder.training.command import Command
from rejoinder.training.continuation import EarlierModel
from rejoinder.training.forgetting import leave_out_forgotten, refuse_missing_logs, without_naming
from rejoinder.training.identity import learned_nothing_hidden, recipe_of
from rejoinder.training.logs import Logs
from rejoinder.training.output_folder import may_go_on

_FITS_LIMITS_SINCE = 5  # the format version. A run that began earlier goes on with the limits that it had
_NETWORK_SETTINGS = ("backbone.", "latent.", "loss.", "training.from_starter")


@dataclass(frozen=True)
class Data:
    """What a command finds in its logs and in its output folder."""

    logs: Logs  # with the options by which they were read
    given: Corpus  # all their conversations but those of forgotten customers
    corpus: Corpus  # those that are still to be learned
    already_learned: Sequence[Dialogue]  # by the model that is carried on
    forgotten: Forgotten
    existing_record: RunRecord | None  # of the run that the output folder holds


@dataclass(frozen=True)
class Run:
    command: Command
    recipe: Recipe
    corpus: Corpus  # split, and unscrubbed
    record: RunRecord
    forgotten: Forgotten
    existing_record: RunRecord | None

    def adapted_to(self, scrubbed: Corpus) -> Self:
        """Record the text that the run learns, and fit a new network's limits on length to it."""
        recipe = self.recipe
        is_new = not self.command.earlier and self.record.format_version >= _FITS_LIMITS_SINCE
        if is_new and recipe.has_network and recipe.reply.memory:
            recipe = preparation.with_fitted_limits(recipe, scrubbed.train)
        return replace(self, recipe=recipe, record=self.record.model_copy(update={"learned_digest": scrubbed.digest()}))


def read_data(command: Command) -> Data:
    earlier = command.earlier
    on_main = command.processes.run_on_main
    existing_record = on_main(lambda: read_run_record(command.out))
    if earlier:
        logs, given = command.logs.read(like=earlier.record)
    else:
        logs, given = command.logs.read(like=existing_record if command.forget else None)
    for note in sorted(logs.intake.notes):
        command.console.print(note)

    if command.forget and not command.overwrite:
        on_main(lambda: refuse_missing_logs(command.out, given))
    forgotten = on_main(lambda: earlier.forgotten(command.out) if earlier else read_forgotten(command.out))
    given, forgotten = leave_out_forgotten(given, forgotten, command.forget, command.console)

    corpus = given
    already_learned: Sequence[Dialogue] = []
    if earlier:
        corpus, already_learned = earlier.separate(given, command.console)
    return Data(logs, given, corpus, already_learned, forgotten, existing_record)


def pass_on(earlier: EarlierModel, command: Command, data: Data) -> TrainingSummary:
    """With nothing new to learn, the result is the earlier model as it is."""
    out = command.out
    command.processes.run_on_main(lambda: earlier.copy_to(out, data.forgotten, command.overwrite))
    command.console.print(
        f"Nothing in these logs is new to {earlier.folder}, so the model in {out} is the same as before."
    )
    return earlier.model.config.summary


def plan_run(command: Command, data: Data) -> Run:
    """If the command repeats that of the folder's run, this is that run as it began."""
    corpus = data.corpus.with_held_out(command.seed)
    name, recipe = _choose_recipe(command, corpus, data.existing_record)
    recipe = without_naming(data.forgotten, recipe)
    record = data.logs.record(recipe, data.given, corpus, command.seed, command.earlier, data.forgotten)
    record.built_in = {} if command.inherited_recipe else built_in_part(name)
    main_identity = command.processes.run_on_main(lambda: record.identity)
    if command.processes.maximum(record.identity != main_identity):
        raise RejoinderError("The processes of this run do not all have the same data, recipe and seed.")
    run = Run(command, recipe, corpus, record, data.forgotten, data.existing_record)
    return _as_it_began(run, name) or run


def _choose_recipe(command: Command, corpus: Corpus, existing: RunRecord | None) -> tuple[str | Path, Recipe]:
    """Give the name under which the recipe is loaded, and the recipe."""
    name = command.recipe_name_or_default
    if command.earlier:
        return name, command.earlier.schedule(command.changes, corpus)
    if _is_recipe_settled(command, existing):
        return name, command.recipe
    from rejoinder.training.open_chat import is_open_chat  # which imports torch

    if not is_open_chat(corpus):
        return name, command.recipe
    command.console.print(f"This is open chat, so the recipe is {CHAT_RECIPE}. For support, --recipe {DEFAULT_RECIPE}.")
    return CHAT_RECIPE, load_recipe(CHAT_RECIPE, command.changes)


def _is_recipe_settled(command: Command, existing: RunRecord | None) -> bool:
    """Whether it holds for any log: it was named or inherited, its network was changed, or the folder has its run."""
    if command.recipe_name or command.inherited_recipe:
        return True
    if any(key.startswith(_NETWORK_SETTINGS) for key in command.changes):
        return True
    return existing is not None and recipe_of(existing, DEFAULT_RECIPE, command.changes, command.seed) is not None


def _as_it_began(run: Run, recipe_name: str | Path) -> Run | None:
    """Give the folder's run with the recipe and the split that it had, if it is this run and may safely go on."""
    command = run.command
    existing = run.existing_record
    if existing is None or command.earlier or command.forget:
        return None
    if existing.format_version > run.record.format_version or existing.intake() != run.record.intake():
        return None
    recipe = recipe_of(existing, recipe_name, command.changes, command.seed)
    if recipe is None or not command.processes.run_on_main(lambda: _is_resumable(command, existing)):
        return None
    corpus = with_recorded_split(run.corpus, existing, run.record.data)
    if corpus is None:
        return None

    def is_safe() -> bool:
        learned, _ = preparation.as_learned(corpus, recipe, existing.format_version)
        return learned_nothing_hidden(command.out, existing, corpus, learned)

    if not existing.learned_digest and not command.processes.run_on_main(is_safe):
        return None
    if run.recipe.privacy.scrub and not recipe.privacy.scrub:
        command.console.print(
            "This run began unscrubbed, and goes on so. To scrub, add --set privacy.scrub=true and --overwrite."
        )
    record = existing.model_copy(update={"data": run.record.data, "valid": run.record.valid})  # the logs may have moved
    return replace(run, recipe=recipe, corpus=corpus, record=record)


def _is_resumable(command: Command, existing: RunRecord) -> bool:
    if command.overwrite and is_finished(command.out, existing.name):
        return False
    return may_go_on(command.out, existing, command.overwrite)
