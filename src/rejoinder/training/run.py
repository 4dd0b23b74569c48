"""`train`: from data files to a model folder."""

import secrets
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import torch

from rejoinder.corpus.dialogue import reply_count
from rejoinder.corpus.loading import Corpus, PathLike, as_names, as_paths, load_corpus
from rejoinder.corpus.precedents import Precedents
from rejoinder.corpus.privacy.lexicon import Lexicon
from rejoinder.corpus.readers.intake import Intake
from rejoinder.corpus.speakers import pseudonym
from rejoinder.corpus.stock import stock_replies
from rejoinder.errors import RejoinderError
from rejoinder.model.interface import System
from rejoinder.recipes.building import build_system
from rejoinder.recipes.loading import CHAT_RECIPE, DEFAULT_RECIPE, changed, load_recipe
from rejoinder.recipes.networks import scratch_networks
from rejoinder.recipes.settings import Recipe
from rejoinder.store import files
from rejoinder.store.bundled import STARTER
from rejoinder.store.config import ModelConfig, TrainingSummary, stored_name
from rejoinder.store.fingerprints import write_fingerprints
from rejoinder.store.folder import Model, save_model
from rejoinder.store.former_split import with_recorded_split
from rejoinder.store.network import weights_of
from rejoinder.store.run_record import RunRecord, read_run_record
from rejoinder.training.adapting import adapt
from rejoinder.training.base_model import base_revisions, load_base
from rejoinder.training.batches import Batches
from rejoinder.training.calibration import with_calibration
from rejoinder.training.checkpoint import Checkpoint
from rejoinder.training.examples import make_examples
from rejoinder.training.identity import learned_nothing_hidden, run_identity
from rejoinder.training.language import language_advice
from rejoinder.training.limits import with_fitted_limits
from rejoinder.training.loop import Trainer
from rejoinder.training.monitor import progress_console
from rejoinder.training.open_chat import MARKS, is_open_chat, start_acts
from rejoinder.training.output_folder import claim, locked, may_go_on, run_to_resume
from rejoinder.training.precedents import fit_precedents
from rejoinder.training.preparation import as_learned, assign_codes, describe_codes, rarity_advice, scratch_tokenizer
from rejoinder.training.set_batches import SetBatches
from rejoinder.training.stages import Stages
from rejoinder.training.starting import set_start_up
from rejoinder.training.summary import closing_words, summarise
from rejoinder.training.team import the_team


def train(
    data: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    valid: PathLike | None = None,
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

    Without a `recipe`, it is `chat` for open chat in English and `pretrained` for anything else.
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
    chosen = load_recipe(DEFAULT_RECIPE if recipe is None else recipe, changes)
    if not 0 <= seed < 2**32:
        raise RejoinderError(f"The seed must be from 0 to {2**32 - 1}.")
    began, folder = time.monotonic(), Path(out)
    speakers = as_names(reply_as)
    team = the_team()
    console, intake = progress_console(quiet or not team.leads), Intake(dict(columns or {}), dates, encoding)
    corpus = load_corpus(as_paths(data), as_paths(valid), speakers, seed, intake)
    for note in sorted(intake.notes):
        console.print(note)
    if recipe is None and not _is_settled(folder, chosen, changes, seed) and is_open_chat(corpus):
        console.print(f"This is open chat, so the recipe is {CHAT_RECIPE}. For support, --recipe {DEFAULT_RECIPE}.")
        chosen = load_recipe(CHAT_RECIPE, changes)
    digest = corpus.digest()
    record = RunRecord(
        identity=run_identity(chosen, digest, seed),
        attempt=f"-{secrets.token_hex(4)}",
        corpus_digest=digest,
        data=[path.resolve() for path in as_paths(data)],
        valid=[path.resolve() for path in as_paths(valid)],
        reply_as=list(map(pseudonym, speakers)),
        seed=seed,
        columns=dict(intake.columns),
        dates=dates,
        encoding=encoding,
    )
    with team.together(), ExitStack() as lock:
        if team.largest(record.identity != team.from_leader(lambda: record.identity))[0]:
            raise RejoinderError("The processes of this run do not all have the same data, recipe and seed.")
        record, corpus = _older_run(folder, chosen, record, corpus, overwrite) or (record, corpus)
        learned, lexicon = as_learned(corpus, chosen, record.format_version)
        if record.format_version >= 5:
            chosen = with_fitted_limits(chosen, learned.train)
        record.learned_digest = learned.digest()
        earlier = team.from_leader(lambda: run_to_resume(folder, record, overwrite))  # before leaving even a lock file
        record.revisions = (earlier and earlier.revisions) or team.from_leader(lambda: base_revisions(chosen.backbone))
        team.from_leader(lambda: lock.enter_context(locked(folder)))
        if advice := rarity_advice(learned):
            console.print(advice)
        stages = Stages(learned, chosen, console, folder / files.RUN_FOLDER / files.STAGES, *as_paths(matchers))
        model, system = _train_in(folder, stages, lexicon, record, overwrite, Path(starter), time.monotonic() - began)
        summary = team.from_leader(lambda: _finish(model, system, corpus, folder))
    console.print(closing_words(summary, chosen, folder))
    return summary


def _is_settled(folder: Path, default: Recipe, changes: Mapping[str, object], seed: int) -> bool:
    """Whether the default recipe holds for any log: its network was changed, or the folder has a run of it."""
    if any(key.startswith(("backbone.", "latent.", "loss.", "training.from_starter")) for key in changes):
        return True
    earlier = the_team().from_leader(lambda: read_run_record(folder))
    return earlier is not None and earlier.identity == run_identity(default, earlier.corpus_digest, seed)


def _older_run(
    folder: Path, recipe: Recipe, now: RunRecord, corpus: Corpus, overwrite: bool
) -> tuple[RunRecord, Corpus] | None:
    """If an earlier format began this very run in the folder, and it is safe to go on: its record and its split."""
    team = the_team()
    old = team.from_leader(lambda: read_run_record(folder))
    if not old or old.format_version >= now.format_version:
        return None
    is_repeated = old.identity == run_identity(recipe, old.corpus_digest, now.seed) and old.intake() == now.intake()
    if not is_repeated or not team.from_leader(lambda: may_go_on(folder, old, overwrite)):
        return None
    if not (former := with_recorded_split(corpus, old, now.data)):
        return None
    if not old.learned_digest and not team.from_leader(
        lambda: learned_nothing_hidden(folder, old, former, as_learned(former, recipe, old.format_version)[0])
    ):
        return None
    return old.model_copy(update={"data": now.data, "valid": now.valid}), former


def _finish(model: Model, system: System, corpus: Corpus, folder: Path) -> TrainingSummary:
    if model.config.recipe.training.checked_replies:
        model = with_calibration(model, corpus)
    write_fingerprints(folder, corpus.train)
    save_model(model, system, folder)
    return model.config.summary


def _train_in(
    folder: Path, stages: Stages, lexicon: Lexicon, record: RunRecord, overwrite: bool, starter: Path, spent: float
) -> tuple[Model, System]:
    corpus, recipe, console = stages.corpus, stages.recipe, stages.console
    replies = reply_count(corpus.train)
    console.print(
        f"Learning {replies:,} replies from {len(corpus.train):,} conversations, with {len(corpus.valid):,} held out."
    )
    team, run_folder = the_team(), folder / files.RUN_FOLDER
    base = load_base(recipe.backbone, record.revisions) if recipe.backbone.base else None
    began = time.monotonic() - spent  # a download is not charged to the budget
    record = team.from_leader(lambda: claim(folder, record, overwrite))
    checkpoint = team.from_leader(lambda: Checkpoint.found_in(run_folder))

    torch.manual_seed(record.seed)
    if base:
        networks, tokenizer = base
        if advice := language_advice(corpus.train, recipe.backbone.base, tokenizer):
            console.print(advice)
    else:
        tokenizer = scratch_tokenizer(corpus, recipe.backbone, run_folder)
        networks = scratch_networks(recipe, tokenizer)
    if base and recipe.has_acts:
        tokenizer = tokenizer.with_marks(*MARKS)
    tokenizer = tokenizer if recipe.backbone.speaker_marks else tokenizer.without_speakers()
    start = set_start_up(networks, tokenizer, recipe, checkpoint, run_folder, starter)
    recipe = changed(recipe, {"training.from_starter": start.from_starter})
    system = build_system(recipe, networks, tokenizer)
    adapters = adapt(system.networks(), recipe.backbone) if base else []
    kept = checkpoint.groups["codes"] if checkpoint else {}
    codes = kept or team.from_leader(lambda: assign_codes(corpus, system, record.seed))
    phrasebook = describe_codes(corpus, system, codes["train"])
    examples, held_out = (make_examples(part, tokenizer, recipe.backbone) for part in (corpus.train, corpus.valid))
    valid_batches = Batches(held_out, codes["valid"], recipe.training.batch_tokens, record.seed)
    if recipe.has_acts:
        sets = start_acts(system, recipe.backbone, corpus.train, record.seed)
        train_batches: Batches = SetBatches(sets, tokenizer, recipe, record.seed, examples)
    else:
        train_batches = Batches(examples, codes["train"], recipe.training.batch_tokens, record.seed)
    stock = stock_replies(corpus.train) if recipe.reply.stock else {}
    precedents = fit_precedents(corpus.train) if recipe.reply.precedents else Precedents()

    trainer = Trainer(
        *stages.prepare(system, train_batches, valid_batches), train_batches, valid_batches, codes, run_folder
    )
    trainer.state = start.model_copy(update={"preparation_seconds": time.monotonic() - began})
    if checkpoint:
        trainer.restore(checkpoint)
        console.print(f"Resuming at step {checkpoint.state.step:,}.")
    summary = summarise(trainer.run(console), trainer.state, len(corpus.train), replies, train_batches.per_epoch)

    for adapter in adapters:
        adapter.merge_and_unload()
    architecture, encoder_architecture = networks.architectures()
    config = ModelConfig(
        run=record.name,
        recipe=_without_paths(recipe),
        architecture=architecture,
        encoder_architecture=encoder_architecture,
        marks=tokenizer.marks,
        repliers=tuple(map(pseudonym, corpus.repliers)),
        summary=summary,
        revisions=record.revisions,
    )
    return Model(config, weights_of(system.cpu()), tokenizer, stock, phrasebook, lexicon, precedents), system


def _without_paths(recipe: Recipe) -> Recipe:
    bases = {"backbone.base": recipe.backbone.base, "backbone.encoder_base": recipe.backbone.encoder_base}
    return changed(recipe, {key: stored_name(base) for key, base in bases.items()})
