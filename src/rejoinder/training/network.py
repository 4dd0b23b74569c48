"""Tokenising a scrubbed corpus and fitting a run's network to it, up to a model that is ready to be calibrated."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import torch

from rejoinder.dialogues.corpus import Corpus
from rejoinder.dialogues.dialogue import reply_count, reply_texts
from rejoinder.dialogues.speakers import pseudonym
from rejoinder.dialogues.tokenizer import TurnTokenizer
from rejoinder.model.base import System
from rejoinder.model.padded import Padded
from rejoinder.recipes.building import build_system
from rejoinder.recipes.loading import is_everyday, with_overrides
from rejoinder.recipes.networks import Architecture, scratch_networks
from rejoinder.recipes.settings import Recipe
from rejoinder.store import files
from rejoinder.store.bundled import bundled_reply_sets
from rejoinder.store.config import ModelConfig, stored_name
from rejoinder.store.folder import Model
from rejoinder.store.network import restore_system, round_to_fp16, weights_of
from rejoinder.training.adapters import adapt
from rejoinder.training.base_model import Base, language_advice, load_base
from rejoinder.training.batches import Batches, PairBatches, SetBatches
from rejoinder.training.checkpoint import Checkpoint, RunState, Tensors
from rejoinder.training.codes import assign_codes, group_codes
from rejoinder.training.examples import Example, is_packed, make_examples
from rejoinder.training.initial_weights import prepare_start, scratch_tokenizer
from rejoinder.training.open_chat import MARKS, sets_to_rehearse, start_acts
from rejoinder.training.preparation import ScrubbedDialogue
from rejoinder.training.run import Run
from rejoinder.training.stages import Stages
from rejoinder.training.summary import summarise
from rejoinder.training.trainer import Trainer
from rejoinder.training.workspace import Workspace

_RECOGNISED_AT_ONCE = 256  # replies


@dataclass(frozen=True)
class Tokenised:
    """The examples are made as they are read, so each part can be read once."""

    tokenizer: TurnTokenizer
    train: Iterator[Example]
    valid: Iterator[Example]


@dataclass(frozen=True)
class _Start:
    """A system before its first step."""

    system: System
    architectures: tuple[Architecture, Architecture]
    state: RunState
    recipe: Recipe  # which says whether the starter was really used


def fetch_base(run: Run, workspace: Workspace) -> Base | None:
    """Load the pretrained model that the run starts from, if any. Its download is not charged to the budget."""
    if run.command.earlier or not run.recipe.backbone.base:
        return None
    with run.command.clock.paused():
        return load_base(run.recipe.backbone, workspace.record.revisions)


def tokenise(run: Run, corpus: Corpus, base: Base | None, workspace: Workspace) -> Tokenised:
    tokenizer = _tokenizer(run, corpus, base, workspace.run_folder)
    limits = run.recipe.backbone
    return Tokenised(
        tokenizer, make_examples(corpus.train, tokenizer, limits), make_examples(corpus.valid, tokenizer, limits)
    )


def fit(
    run: Run, scrubbed: ScrubbedDialogue, tokenised: Tokenised, base: Base | None, workspace: Workspace
) -> tuple[Model, System]:
    """Train the network, or go on from its checkpoint."""
    command = run.command
    corpus = scrubbed.corpus
    folder = workspace.run_folder
    checkpoint = command.processes.run_on_main(lambda: Checkpoint.found_in(folder))

    torch.manual_seed(run.record.seed)
    start = _start(run, tokenised.tokenizer, base, checkpoint, folder)
    system = start.system
    adapters = adapt(system.networks(), run.recipe.backbone) if run.recipe.backbone.base else []
    codes = _codes(run, corpus, system, checkpoint)
    train, valid = _batches(run, corpus, tokenised, system, codes)
    stages = Stages(corpus, run.recipe, command.console, folder / files.STAGES, command.matchers)
    trainable, last_recipe = stages.prepare(system, train, valid)

    trainer = Trainer(trainable, last_recipe, train, valid, codes, folder)
    trainer.state = start.state.model_copy(update={"preparation_seconds": command.clock.seconds})
    if checkpoint:
        trainer.restore(checkpoint)
        command.console.print(f"Resuming at step {checkpoint.state.step:,}.")
    ended_by = trainer.run(command.console)
    summary = summarise(ended_by, trainer.state, len(corpus.train), reply_count(corpus.train), train.per_epoch)

    for adapter in adapters:
        adapter.merge_and_unload()
    if command.earlier and is_everyday(run.recipe):
        _average_with(system, command.earlier.model, math.sqrt(command.earlier.share_of(corpus)))
        summary.validation_perplexity = trainer.evaluate().perplexity
    if run.recipe.backbone.base:
        round_to_fp16(system)  # before calibration, so that this measures the model as it is saved

    architecture, encoder_architecture = start.architectures
    config = ModelConfig(
        run=workspace.record.name,
        recipe=_without_paths(start.recipe),
        architecture=architecture,
        encoder_architecture=encoder_architecture,
        marks=tokenised.tokenizer.marks,
        repliers=tuple(map(pseudonym, corpus.repliers)),
        summary=summary,
        revisions=workspace.record.revisions,
    )
    return Model(config, tokenised.tokenizer, scrubbed.lexicon, weights_of(system.cpu())), system


def _tokenizer(run: Run, corpus: Corpus, base: Base | None, run_folder: Path) -> TurnTokenizer:
    """Give the earlier model's tokenizer, or the base's, or else one that is learned from the corpus."""
    if run.command.earlier:
        return run.command.earlier.model.tokenizer
    backbone = run.recipe.backbone
    if base:
        tokenizer = base.tokenizer
        if advice := language_advice(corpus.train, backbone.base, tokenizer):
            run.command.console.print(advice)
        if run.recipe.has_acts:
            tokenizer = tokenizer.with_marks(*MARKS)
    else:
        tokenizer = scratch_tokenizer(corpus, backbone, run_folder)
    return tokenizer if backbone.speaker_marks else tokenizer.without_speakers()


def _start(
    run: Run, tokenizer: TurnTokenizer, base: Base | None, checkpoint: Checkpoint | None, run_folder: Path
) -> _Start:
    if run.command.earlier:  # its weights are a part of the run's identity, and so need no checksum here
        earlier = run.command.earlier.model
        system = restore_system(earlier.config, tokenizer, earlier.weight).cpu()
        architectures = earlier.config.architecture, earlier.config.encoder_architecture
        return _Start(system, architectures, RunState(), run.recipe)
    networks = base.networks if base else scratch_networks(run.recipe, tokenizer)
    state = prepare_start(networks, tokenizer, run.recipe, checkpoint, run_folder, run.command.starter)
    recipe = with_overrides(run.recipe, {"training.from_starter": state.from_starter})
    system = build_system(recipe, networks, tokenizer)
    return _Start(system, networks.architectures(), state, recipe)


def _codes(run: Run, corpus: Corpus, system: System, checkpoint: Checkpoint | None) -> Tensors:
    """Give each training and validation reply its code. A resumed run keeps those that it began with."""
    on_main = run.command.processes.run_on_main
    earlier = run.command.earlier
    kept = checkpoint.groups["codes"] if checkpoint else {}
    if earlier and system.intents() is not None:
        return kept or on_main(lambda: _recognised_codes(corpus, system, earlier.model))
    codes = kept or on_main(lambda: assign_codes(corpus, system, run.record.seed))
    group_codes(corpus, system, codes["train"])
    return codes


@torch.no_grad()
def _recognised_codes(corpus: Corpus, system: System, earlier: Model) -> Tensors:
    """Let a trained system itself recognise each reply's code, so that every code keeps its meaning."""
    max_tokens = earlier.config.recipe.backbone.reply_tokens
    codes = {}
    for name, dialogues in (("train", corpus.train), ("valid", corpus.valid)):
        replies = (earlier.tokenizer.encode(text)[:max_tokens] for text in reply_texts(dialogues))
        parts = []
        while batch := list(islice(replies, _RECOGNISED_AT_ONCE)):
            parts.append(system.recognise(system.encode_replies(Padded.of(batch, system.device))))
        codes[name] = torch.cat([part.cpu() for part in parts if part is not None])
    return codes


def _batches(run: Run, corpus: Corpus, tokenised: Tokenised, system: System, codes: Tensors) -> tuple[Batches, Batches]:
    """Give the training and validation batches. A system with acts also learns the bundled reply sets."""
    recipe = run.recipe
    seed = run.record.seed
    kind = Batches if is_packed(recipe.backbone) else PairBatches
    valid = kind(tokenised.valid, codes["valid"], recipe.training.batch_tokens, seed)
    if not recipe.has_acts:
        return kind(tokenised.train, codes["train"], recipe.training.batch_tokens, seed), valid
    if run.command.earlier:
        sets = sets_to_rehearse(bundled_reply_sets(), corpus.train, seed)
    else:
        sets = start_acts(system, recipe.backbone, corpus.train, seed)
    return SetBatches(sets, tokenised.tokenizer, recipe, seed, tokenised.train), valid


@torch.no_grad()
def _average_with(system: System, earlier: Model, share: float) -> None:
    """Keep this share of what training changed in each weight.

    The old conversations cannot be rehearsed. A network between the two keeps most of what each of them is good at
    (Wortsman et al. 2022).
    """
    for name, weight in system.named_parameters():
        weight.lerp_(torch.tensor(earlier.weight(name), device=weight.device), 1 - share)


def _without_paths(recipe: Recipe) -> Recipe:
    bases = {"backbone.base": recipe.backbone.base, "backbone.encoder_base": recipe.backbone.encoder_base}
    return with_overrides(recipe, {key: stored_name(base) for key, base in bases.items()})
