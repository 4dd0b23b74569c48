"""`train`, from data files to a model folder: read, scrub, tokenise, fit, calibrate, save."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from rejoinder.arguments import PathLike, as_names, as_paths
from rejoinder.dialogues.dialogue import reply_count
from rejoinder.readers.intake import Intake
from rejoinder.store.bundled import STARTER
from rejoinder.store.config import TrainingSummary, holds_model
from rejoinder.store.folder import Model, save_model
from rejoinder.store.run_record import fingerprint, write_fingerprints
from rejoinder.training.calibration import with_calibration
from rejoinder.training.command import Command
from rejoinder.training.instant import instant_model
from rejoinder.training.logs import Logs
from rejoinder.training.output_folder import recover
from rejoinder.training.preparation import ScrubbedDialogue, rarity_advice, scrub
from rejoinder.training.processes import keep_on_main
from rejoinder.training.run import Run, pass_on, plan_run, read_data
from rejoinder.training.summary import format_summary, with_diagnosis
from rejoinder.training.workspace import Workspace, open_workspace

if TYPE_CHECKING:
    from rejoinder.model.base import System

_ENOUGH_TO_CALIBRATE = 100  # held-out replies. With fewer, a model that is carried on keeps its calibration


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
    recover(Path(out))
    command = Command(
        logs=Logs(as_paths(data), as_paths(valid), as_names(reply_as), Intake(dict(columns or {}), dates, encoding)),
        out=Path(out),
        from_model=from_model,
        forget=as_names(str(forget) if isinstance(forget, int) else forget),
        recipe_name=recipe,
        changes={**(settings or {}), **{key: value for key, value in shortcuts.items() if value is not None}},
        seed=seed,
        overwrite=overwrite,
        quiet=quiet,
        matchers=None if matchers is None else Path(matchers),
        starter=Path(starter),
    )
    with command.processes.together():
        return _carry_out(command)


def _carry_out(command: Command) -> TrainingSummary:
    console = command.console

    # Read the logs, and settle which run this is.
    data = read_data(command)
    if command.earlier and not data.corpus.train:
        return pass_on(command.earlier, command, data)
    run = plan_run(command, data)

    # Scrub. Only calibration sees the conversations unscrubbed again.
    scrubbed = scrub(run.corpus, run.recipe, run.record.format_version, command.earlier, data.already_learned)
    run = run.adapted_to(scrubbed.corpus)

    with open_workspace(run) as workspace:
        if advice := rarity_advice(scrubbed.corpus):
            console.print(advice)

        # Tokenise and fit.
        if run.recipe.has_network:
            model, system = _fit_network(run, scrubbed, workspace)
        else:
            workspace.claim()
            model = _fit_memory(run, scrubbed, workspace)
            system = None

        # Calibrate and save.
        summary = command.processes.run_on_main(lambda: _save(run, _calibrate(run, model, system), system, workspace))

    console.print(format_summary(summary, run.recipe, command.out, can_go_on=not workspace.is_staged))
    if command.forget:
        console.print(f"They stay out of every later run into or from {command.out}. Delete its older copies yourself.")
    return summary


def _fit_network(run: Run, scrubbed: ScrubbedDialogue, workspace: Workspace) -> tuple[Model, "System | None"]:
    """Only the main process, which saves the model, gets it with its memory."""
    from rejoinder.training import network  # which imports torch

    corpus = scrubbed.corpus
    run.command.console.print(
        f"Learning {reply_count(corpus.train):,} replies from {len(corpus.train):,} conversations, "
        f"with {len(corpus.valid):,} held out."
    )
    base = network.fetch_base(run, workspace)  # first, so that an unusable base costs the folder nothing
    workspace.claim()
    instant = keep_on_main(run.command.processes, lambda: _fit_and_offer_memory(run, scrubbed, workspace))
    tokenised = network.tokenise(run, corpus, base, workspace)
    model, system = network.fit(run, scrubbed, tokenised, base, workspace)
    if instant:
        model = replace(model, memory=instant.memory, topics=instant.topics)
    return model, system


def _fit_and_offer_memory(run: Run, scrubbed: ScrubbedDialogue, workspace: Workspace) -> Model | None:
    """Make any memory that the recipe has, and save it at once, unless an earlier model answers from the folder."""
    if not run.recipe.reply.memory:
        return None
    model = _fit_memory(run, scrubbed, workspace)
    if not workspace.is_staged and not holds_model(workspace.folder):
        _save(run, _calibrate(run, model, None), None, workspace)
        run.command.console.print(
            f"{workspace.folder} answers already, from the memory alone, while the network is trained."
        )
    return model


def _fit_memory(run: Run, scrubbed: ScrubbedDialogue, workspace: Workspace) -> Model:
    corpus = scrubbed.corpus
    earlier = run.command.earlier.model if run.command.earlier else None
    if earlier and scrubbed.everything:  # a memory of it all finds the text that two logs share only between them
        corpus = scrubbed.everything
        earlier = replace(earlier, memory=None)
    return instant_model(corpus, scrubbed.lexicon, run.recipe, workspace.record.name, run.command.clock, earlier)


def _calibrate(run: Run, model: Model, system: "System | None") -> Model:
    """Find on the held-out conversations how far to trust the model, and whether its network uses its parts."""
    if run.command.earlier:
        model = run.command.earlier.succeeded_by(model, run.corpus)
    inherited = model.config.calibration
    keeps_inherited = inherited is not None and reply_count(run.corpus.valid) < _ENOUGH_TO_CALIBRATE
    if model.config.recipe.training.checked_replies and not keeps_inherited:
        model = with_calibration(model, run.corpus, chooses_mixture=inherited is None)
    if system:
        model = with_diagnosis(model, system, run.corpus)
    return model


def _save(run: Run, model: Model, system: "System | None", workspace: Workspace) -> TrainingSummary:
    model.config.forgotten = len(run.forgotten.hashes)
    fingerprints = set(map(fingerprint, run.corpus.train))
    if run.command.earlier:
        fingerprints |= run.command.earlier.fingerprints
    write_fingerprints(workspace.folder, fingerprints)
    save_model(model, system, workspace.folder)
    return model.config.summary
