"""`train`: from data files to a model folder."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from rich.console import Console

from rejoinder.arguments import PathLike, as_names, as_paths
from rejoinder.dialogues.corpus import Corpus
from rejoinder.dialogues.dialogue import Dialogue, reply_count
from rejoinder.dialogues.spool import Spool
from rejoinder.errors import RejoinderError
from rejoinder.extras import needing_extra
from rejoinder.privacy.lexicon import Lexicon
from rejoinder.readers.intake import Intake
from rejoinder.recipes.loading import CHAT_RECIPE, DEFAULT_RECIPE, built_in_part, load_recipe
from rejoinder.recipes.settings import Recipe
from rejoinder.store.bundled import STARTER
from rejoinder.store.config import TrainingSummary, holds_model, is_finished
from rejoinder.store.folder import Model, save_model, swap_in
from rejoinder.store.former_split import with_recorded_split
from rejoinder.store.run_record import (
    RunRecord,
    fingerprint,
    read_forgotten,
    read_run_record,
    write_fingerprints,
    write_forgotten,
)
from rejoinder.training.calibration import with_calibration
from rejoinder.training.continuation import EarlierModel
from rejoinder.training.forgetting import leave_out_forgotten, recipe_to_repeat, refuse_missing_logs, without_naming
from rejoinder.training.identity import learned_nothing_hidden, recipe_of
from rejoinder.training.instant import instant_model
from rejoinder.training.logs import Logs
from rejoinder.training.output_folder import (
    claim,
    folder_for_next_run,
    holds_another,
    locked,
    may_go_on,
    recover,
    run_to_resume,
)
from rejoinder.training.preparation import as_learned, rarity_advice, with_fitted_limits
from rejoinder.training.summary import format_summary, progress_console, with_diagnosis

if TYPE_CHECKING:
    from rejoinder.model.base import System
    from rejoinder.training.distributed import ProcessGroup


# What a run asks of its `ProcessGroup`, for a run without a network, which is one process and imports no torch.

_Result = TypeVar("_Result")


class SingleProcess:
    is_main = True

    def run_on_main(self, work: Callable[[], _Result]) -> _Result:
        return work()

    def all_max(self, *numbers: float) -> list[float]:
        return list(numbers)

    def together(self) -> AbstractContextManager[None]:
        return nullcontext()


# A run that has its folder: from a scrubbed corpus to a saved model.

_FITS_LIMITS_SINCE = 5  # the format version. A run that began earlier goes on with the limits that it had
_ENOUGH_TO_CALIBRATE = 100  # held-out replies. With fewer, a model that is carried on keeps its calibration


@dataclass
class Run:
    folder: Path
    corpus: Corpus  # unscrubbed
    learned: Corpus
    lexicon: Lexicon
    recipe: Recipe
    console: Console
    began: float
    forgotten: int  # the length of the list of those who were left out
    answers_early: bool  # from the memory, while the network is trained
    earlier: EarlierModel | None = None
    everything: Corpus | None = None  # scrubbed, if the run was also given all that `earlier` has learned
    instant: Model | None = None

    def without_network(self, record: RunRecord, overwrite: bool) -> TrainingSummary:
        return self._finish(self._instant_model(claim(self.folder, record, overwrite)), None)

    def with_network(self, record: RunRecord, overwrite: bool, starter: Path, matchers: list[Path]) -> TrainingSummary:
        from rejoinder.training.network import train_network

        processes, recipe = process_group_for(self.recipe), self.recipe
        if recipe.reply.memory and record.format_version >= _FITS_LIMITS_SINCE and not self.earlier:
            recipe = with_fitted_limits(recipe, self.learned.train)
        model, system = train_network(
            self.folder,
            self.learned,
            self.lexicon,
            recipe,
            record,
            overwrite=overwrite,
            starter=starter,
            matchers=matchers,
            spent=time.monotonic() - self.began,
            console=self.console,
            once_claimed=lambda claimed: processes.run_on_main(lambda: self._remember(claimed)),
            earlier=self.earlier,
        )
        if self.instant:
            model = replace(model, memory=self.instant.memory, topics=self.instant.topics)
        return processes.run_on_main(lambda: self._finish(model, system))

    def _instant_model(self, record: RunRecord) -> Model:
        corpus, earlier = self.learned, self.earlier.model if self.earlier else None
        if earlier and self.everything:  # a memory of it all finds the text that two logs share only between them
            corpus, earlier = self.everything, replace(earlier, memory=None)
        return instant_model(corpus, self.lexicon, self.recipe, record.name, self.began, earlier)

    def _remember(self, record: RunRecord) -> None:
        """Make the memory, and offer it at once, unless an earlier model is still answering from the folder."""
        if not self.recipe.reply.memory:
            return
        self.instant = self._instant_model(record)
        if self.answers_early and not holds_model(self.folder):
            self._finish(self.instant, None)
            self.console.print(f"{self.folder} answers already, from the memory alone, while the network is trained.")

    def _finish(self, model: Model, system: "System | None") -> TrainingSummary:
        earlier = self.earlier
        if earlier:
            model = earlier.succeeded_by(model, self.corpus)
        has_calibration = model.config.calibration and reply_count(self.corpus.valid) < _ENOUGH_TO_CALIBRATE
        if model.config.recipe.training.checked_replies and not has_calibration:
            model = with_calibration(model, self.corpus, chooses_mixture=model.config.calibration is None)
        if system:
            model = with_diagnosis(model, system, self.corpus)
        model.config.forgotten = self.forgotten
        write_fingerprints(
            self.folder, [*map(fingerprint, self.corpus.train), *(earlier.fingerprints if earlier else ())]
        )
        save_model(model, system, self.folder)
        return model.config.summary


def process_group_for(recipe: Recipe) -> "ProcessGroup | SingleProcess":
    if not recipe.has_network:
        return SingleProcess()
    with needing_extra("Training a network", otherwise="The recipe `instant` works without: add --recipe instant."):
        from rejoinder.training.distributed import current_group

    return current_group()


def train(
    data: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    valid: PathLike | None = None,
    from_model: PathLike | None = None,
    forget: str | int | Sequence[str] = (),
    recipe: str | Path | None = None,
    base: PathLike | None = None,
    reply_as: str | Sequence[str] = (),
    minutes: float | None = None,
    seed: int = 0,
    settings: Mapping[str, object] | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    columns: Mapping[str, str] | None = None,
    dates: str | None = None,
    encoding: str | None = None,
    keep: Sequence[str] | None = None,
    block: Sequence[str] | None = None,
    matchers: PathLike | None = None,
    starter: PathLike = STARTER,
) -> TrainingSummary:
    """Train a model into the folder `out`, or resume the same run there.

    Without a `recipe`, it is `chat` for open chat in English and `pretrained` for anything else. `instant` takes
    seconds, and needs no torch.
    `from_model` is a model folder to carry on from, which may be `out` itself. `data` is then only what is new.
    `forget` names customers by id, e-mail address, phone number or name. The model is trained anew without them.
    `settings` changes the recipe, as in `{"latent.codes": 32}`. Progress goes to standard error unless `quiet`.
    `keep` lists values not to scrub, and `block` words that no suggestion may hold.
    Runs that name the same `matchers` folder train a matcher for mining negatives only once.
    `starter` is the packed model that `training.from_starter` begins from.
    """
    shortcuts = {
        "backbone.base": base and str(base),
        "training.minutes": minutes,
        "privacy.keep": keep,
        "reply.blocked": block,
    }
    changes = {**(settings or {}), **{key: value for key, value in shortcuts.items() if value is not None}}
    if not 0 <= seed < 2**32:
        raise RejoinderError(f"The seed must be from 0 to {2**32 - 1}.")
    customers = as_names(str(forget) if isinstance(forget, int) else forget)
    if from_model is not None and customers:
        raise RejoinderError(
            "--forget does not go with --from, since what that model has learned from the customer would be carried "
            "on. Give all the logs, the old ones too, and leave out --from."
        )
    began, folder = time.monotonic(), Path(out)
    recover(folder)
    earlier = None if from_model is None else EarlierModel.load(from_model, recipe, changes)
    inherited = earlier.recipe if earlier else None
    if customers and recipe is None:
        inherited = recipe_to_repeat(folder, changes)
    name = DEFAULT_RECIPE if recipe is None else recipe
    chosen = inherited or load_recipe(name, changes)
    processes = process_group_for(chosen)
    console = progress_console(quiet or not processes.is_main)
    logs = Logs(as_paths(data), as_paths(valid), as_names(reply_as), Intake(dict(columns or {}), dates, encoding))

    with processes.together(), ExitStack() as lock:
        old = processes.run_on_main(lambda: read_run_record(folder))
        logs, given = logs.read(like=earlier.record if earlier else old if customers else None)
        for note in sorted(logs.intake.notes):
            console.print(note)
        if customers and not overwrite:
            processes.run_on_main(lambda: refuse_missing_logs(folder, given))
        forgotten = processes.run_on_main(lambda: earlier.forgotten(folder) if earlier else read_forgotten(folder))
        given, forgotten = leave_out_forgotten(given, forgotten, customers, console)
        corpus, known = earlier.apart(given, console) if earlier else (given, [])
        if earlier and not corpus.train:
            processes.run_on_main(lambda: earlier.pass_on(folder, forgotten, overwrite, console))
            return earlier.model.config.summary
        corpus = corpus.with_held_out(seed)

        if earlier:
            chosen = earlier.schedule(changes, corpus)
        elif not (recipe or inherited or _is_settled(old, changes, seed)) and _is_open_chat(corpus):
            console.print(f"This is open chat, so the recipe is {CHAT_RECIPE}. For support, --recipe {DEFAULT_RECIPE}.")
            name, chosen = CHAT_RECIPE, load_recipe(CHAT_RECIPE, changes)
        chosen = without_naming(forgotten, chosen)
        record = logs.record(chosen, given, corpus, seed, earlier, forgotten)
        record.built_in = {} if inherited else built_in_part(name)
        if processes.all_max(record.identity != processes.run_on_main(lambda: record.identity))[0]:
            raise RejoinderError("The processes of this run do not all have the same data, recipe and seed.")
        as_begun = old and not (earlier or customers) and recipe_of(old, name, changes, seed)
        if old and as_begun and (former := _split_to_go_on_with(folder, as_begun, old, record, corpus, overwrite)):
            chosen, corpus = as_begun, former
            record = old.model_copy(update={"data": record.data, "valid": record.valid})
        learned, lexicon, everything = _scrubbed(corpus, known, chosen, record, earlier)
        record.learned_digest = learned.digest()

        # The folder's own run stays whole until one that is made from it, or in its place, has finished.
        replaces = processes.run_on_main(
            lambda: earlier.is_in(folder) if earlier else bool(customers) and holds_another(folder, record, overwrite)
        )
        work = processes.run_on_main(lambda: folder_for_next_run(folder)) if replaces else folder
        overwrite = overwrite or (replaces and bool(customers))
        resumed = processes.run_on_main(
            lambda: run_to_resume(work, record, overwrite)
        )  # before leaving even a lock file
        record.revisions = processes.run_on_main(lambda: _revisions(chosen, resumed, earlier))
        processes.run_on_main(lambda: lock.enter_context(locked(folder)))
        if processes.run_on_main(lambda: read_run_record(folder) != old):
            raise RejoinderError(f"Another run has just changed {folder}. Repeat the command.")
        processes.run_on_main(lambda: write_forgotten(folder, forgotten))
        if advice := rarity_advice(learned):
            console.print(advice)

        run = Run(
            folder=work,
            corpus=corpus,
            learned=learned,
            lexicon=lexicon,
            recipe=chosen,
            console=console,
            began=began,
            forgotten=len(forgotten.hashes),
            answers_early=not replaces,
            earlier=earlier,
            everything=everything,
        )
        if chosen.has_network:
            summary = run.with_network(record, overwrite, Path(starter), as_paths(matchers))
        else:
            summary = run.without_network(record, overwrite)
        if replaces:
            processes.run_on_main(lambda: swap_in(work, folder))
    console.print(format_summary(summary, chosen, folder, can_go_on=not replaces))
    if customers:
        console.print(f"They stay out of every later run into or from {folder}. Delete its older copies yourself.")
    return summary


def _scrubbed(
    corpus: Corpus, known: Sequence[Dialogue], recipe: Recipe, record: RunRecord, earlier: EarlierModel | None
) -> tuple[Corpus, Lexicon, Corpus | None]:
    """The last is the corpus together with the `known` conversations, if those are all that `earlier` has learned."""
    if not earlier:
        return *as_learned(corpus, recipe, record.format_version), None
    is_everything = earlier.is_all_of(known)
    # A week with few customers must not pass for a few long chats, whose conversations each count for themselves.
    is_excerpt = not is_everything and not recipe.has_acts
    both = Spool(replace(dialogue, is_excerpt=is_excerpt) for dialogue in chain(corpus.train, known))
    learned, lexicon = as_learned(replace(corpus, train=both), recipe, record.format_version, earlier.model.lexicon)
    new = replace(learned, train=Spool(islice(learned.train, len(corpus.train))))
    return new, lexicon, learned if is_everything else None


def _revisions(recipe: Recipe, resumed: RunRecord | None, earlier: EarlierModel | None) -> dict[str, str]:
    if earlier:
        return earlier.model.config.revisions
    if not recipe.has_network:
        return {}
    from rejoinder.training.base_model import base_revisions

    return (resumed and resumed.revisions) or base_revisions(recipe.backbone)


def _is_open_chat(corpus: Corpus) -> bool:
    from rejoinder.training.open_chat import is_open_chat

    return is_open_chat(corpus)


def _is_settled(old: RunRecord | None, changes: Mapping[str, object], seed: int) -> bool:
    """Whether the default recipe holds for any log: its network was changed, or the folder has a run of it."""
    if any(key.startswith(("backbone.", "latent.", "loss.", "training.from_starter")) for key in changes):
        return True
    return old is not None and recipe_of(old, DEFAULT_RECIPE, changes, seed) is not None


def _split_to_go_on_with(
    folder: Path, recipe: Recipe, old: RunRecord, now: RunRecord, corpus: Corpus, overwrite: bool
) -> Corpus | None:
    """The corpus as the folder's run of this recipe split it, if it had the same data and it is safe to go on."""
    processes = process_group_for(recipe)
    if old.format_version > now.format_version or old.intake() != now.intake():
        return None
    if processes.run_on_main(
        lambda: (overwrite and is_finished(folder, old.name)) or not may_go_on(folder, old, overwrite)
    ):
        return None
    if not (former := with_recorded_split(corpus, old, now.data)):
        return None
    if not old.learned_digest and not processes.run_on_main(
        lambda: learned_nothing_hidden(folder, old, former, as_learned(former, recipe, old.format_version)[0])
    ):
        return None
    return former
