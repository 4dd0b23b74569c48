"""Training a run's network, from a scrubbed corpus to a model that is ready to be calibrated."""

import math
import time
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

import torch
from rich.console import Console

from rejoinder.dialogues.corpus import Corpus
from rejoinder.dialogues.dialogue import reply_count, reply_texts
from rejoinder.dialogues.speakers import pseudonym
from rejoinder.dialogues.tokenizer import TurnTokenizer
from rejoinder.model.base import System
from rejoinder.model.padded import Padded
from rejoinder.privacy.lexicon import Lexicon
from rejoinder.recipes.building import build_system
from rejoinder.recipes.loading import is_everyday, with_overrides
from rejoinder.recipes.networks import Networks, scratch_networks
from rejoinder.recipes.settings import Recipe
from rejoinder.store import files
from rejoinder.store.bundled import bundled_reply_sets
from rejoinder.store.config import ModelConfig, stored_name
from rejoinder.store.folder import Model
from rejoinder.store.network import restore_system, round_to_fp16, weights_of
from rejoinder.store.run_record import RunRecord
from rejoinder.training.adapters import adapt
from rejoinder.training.base_model import language_advice, load_base
from rejoinder.training.batches import Batches, PairBatches, SetBatches
from rejoinder.training.checkpoint import Checkpoint, RunState, Tensors
from rejoinder.training.codes import assign_codes, group_codes
from rejoinder.training.continuation import EarlierModel
from rejoinder.training.distributed import current_group
from rejoinder.training.examples import is_packed, make_examples
from rejoinder.training.initial_weights import scratch_tokenizer, set_start_up
from rejoinder.training.monitor import Tally
from rejoinder.training.open_chat import MARKS, sets_to_rehearse, start_acts
from rejoinder.training.output_folder import claim
from rejoinder.training.stages import Stages
from rejoinder.training.summary import summarise
from rejoinder.training.trainer import Trainer


def train_network(
    folder: Path,
    corpus: Corpus,
    lexicon: Lexicon,
    recipe: Recipe,
    record: RunRecord,
    *,
    overwrite: bool,
    starter: Path,
    matchers: Sequence[Path],
    spent: float,
    console: Console,
    once_claimed: Callable[[RunRecord], None],
    earlier: EarlierModel | None = None,
) -> tuple[Model, System]:
    """`spent` seconds of the budget are gone. `once_claimed` is called when the folder has become this run's."""
    replies = reply_count(corpus.train)
    console.print(
        f"Learning {replies:,} replies from {len(corpus.train):,} conversations, with {len(corpus.valid):,} held out."
    )
    processes, run_folder = current_group(), folder / files.RUN_FOLDER
    base = load_base(recipe.backbone, record.revisions) if recipe.backbone.base and not earlier else None
    began = time.monotonic() - spent  # a download is not charged to the budget
    record = processes.run_on_main(lambda: claim(folder, record, overwrite))
    once_claimed(record)
    stages = Stages(corpus, recipe, console, run_folder / files.STAGES, *matchers)
    checkpoint = processes.run_on_main(lambda: Checkpoint.found_in(run_folder))

    torch.manual_seed(record.seed)
    if earlier:  # whose weights are a part of the run's identity, and so need no checksum here
        former, tokenizer, start = earlier.model.config, earlier.model.tokenizer, RunState()
        system = restore_system(former, tokenizer, earlier.model.weight).cpu()
        architectures = former.architecture, former.encoder_architecture
    else:
        networks, tokenizer = _first_networks(base, corpus, recipe, run_folder, console)
        start = set_start_up(networks, tokenizer, recipe, checkpoint, run_folder, starter)
        recipe = with_overrides(recipe, {"training.from_starter": start.from_starter})
        system = build_system(recipe, networks, tokenizer)
        architectures = networks.architectures()
    adapters = adapt(system.networks(), recipe.backbone) if recipe.backbone.base else []
    kept = checkpoint.groups["codes"] if checkpoint else {}
    if earlier and system.intents() is not None:
        codes = kept or processes.run_on_main(lambda: recognised_codes(corpus, system, earlier.model))
    else:
        codes = kept or processes.run_on_main(lambda: assign_codes(corpus, system, record.seed))
        group_codes(corpus, system, codes["train"])
    examples, held_out = (make_examples(part, tokenizer, recipe.backbone) for part in (corpus.train, corpus.valid))
    batched = Batches if is_packed(recipe.backbone) else PairBatches
    valid_batches = batched(held_out, codes["valid"], recipe.training.batch_tokens, record.seed)
    if recipe.has_acts:
        if earlier:
            sets = sets_to_rehearse(bundled_reply_sets(), corpus.train, record.seed)
        else:
            sets = start_acts(system, recipe.backbone, corpus.train, record.seed)
        train_batches: Batches = SetBatches(sets, tokenizer, recipe, record.seed, examples)
    else:
        train_batches = batched(examples, codes["train"], recipe.training.batch_tokens, record.seed)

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
    if earlier and is_everyday(recipe):
        average_with(system, earlier.model, math.sqrt(earlier.share_of(corpus)))
        summary.validation_perplexity = perplexity(trainer)
    if recipe.backbone.base:
        round_to_fp16(system)
    architecture, encoder_architecture = architectures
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
    return Model(config, tokenizer, lexicon, weights_of(system.cpu())), system


def _first_networks(
    base: tuple[Networks, TurnTokenizer] | None, corpus: Corpus, recipe: Recipe, run_folder: Path, console: Console
) -> tuple[Networks, TurnTokenizer]:
    if base:
        networks, tokenizer = base
        if advice := language_advice(corpus.train, recipe.backbone.base, tokenizer):
            console.print(advice)
    else:
        tokenizer = scratch_tokenizer(corpus, recipe.backbone, run_folder)
        networks = scratch_networks(recipe, tokenizer)
    if base and recipe.has_acts:
        tokenizer = tokenizer.with_marks(*MARKS)
    return networks, tokenizer if recipe.backbone.speaker_marks else tokenizer.without_speakers()


def _without_paths(recipe: Recipe) -> Recipe:
    bases = {"backbone.base": recipe.backbone.base, "backbone.encoder_base": recipe.backbone.encoder_base}
    return with_overrides(recipe, {key: stored_name(base) for key, base in bases.items()})


# A network that goes on from a trained one, on new conversations alone.

_AT_ONCE = 256  # replies


@torch.no_grad()
def recognised_codes(corpus: Corpus, system: System, earlier: Model) -> Tensors:
    """Each reply's code as the system itself recognises it, so that every code keeps its meaning."""
    longest, found = earlier.config.recipe.backbone.reply_tokens, {}
    for name, part in (("train", corpus.train), ("valid", corpus.valid)):
        replies, codes = (earlier.tokenizer.encode(text)[:longest] for text in reply_texts(part)), []
        while batch := list(islice(replies, _AT_ONCE)):
            codes.append(system.recognise(system.encode_replies(Padded.of(batch, system.device))))
        found[name] = torch.cat([each.cpu() for each in codes if each is not None])
    return found


@torch.no_grad()
def average_with(system: System, earlier: Model, share: float) -> None:
    """Keep this share of what training changed in each weight.

    The old conversations cannot be rehearsed. A network between the two keeps most of what each of them is good at
    (Wortsman et al. 2022).
    """
    for name, weight in system.named_parameters():
        weight.lerp_(torch.tensor(earlier.weight(name), device=weight.device), 1 - share)


@torch.no_grad()
def perplexity(trainer: Trainer) -> float:
    """On validation, of the weights as they are now."""
    trainer.system.eval()
    torch.manual_seed(trainer.batches.seed)
    tally = Tally()
    for batch in trainer.validation:
        tally.add(trainer.stepper.forward(batch), batch)
    return tally.figures().get("perplexity", 0.0)
