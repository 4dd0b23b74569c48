"""Training speed: beside a plain transformers loop, and self-separation beside the literal K-fold pass."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM

from benchmarks.timing import compare
from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.dialogues.speakers import EVERYONE
from rejoinder.dialogues.tokenizer import TurnTokenizer
from rejoinder.model.batch import Batch
from rejoinder.model.systems.chvt import Seq2SeqSystem
from rejoinder.readers.corpus import load_corpus
from rejoinder.recipes.building import build_system
from rejoinder.recipes.loading import load_recipe
from rejoinder.recipes.networks import scratch_networks
from rejoinder.recipes.settings import Recipe
from rejoinder.training.adapters import adapt
from rejoinder.training.base_model import load_base
from rejoinder.training.batches import Batches
from rejoinder.training.examples import make_examples
from rejoinder.training.trainer import Stepper

_CPU = torch.device("cpu")
_PAIRS_AT_ONCE = 8
_IGNORED = -100


def _first_batches(
    dialogues: Sequence[Dialogue], tokenizer: TurnTokenizer, recipe: Recipe, rounds: int
) -> tuple[Batches, list[Batch]]:
    codes = torch.randint(recipe.latent.codes, (sum(len(dialogue.reply_indices()) for dialogue in dialogues),))
    batches = Batches(make_examples(dialogues, tokenizer, recipe.backbone), codes, recipe.training.batch_tokens, seed=0)
    return batches, batches.sample(rounds * recipe.training.batch_tokens, _CPU)


def against_a_plain_loop(data: Path, rounds: int) -> None:
    """In each round both learn the same replies. The plain loop has our adapters, and rows sorted by length."""
    recipe, dialogues = load_recipe("pretrained"), load_corpus([data], [data], [EVERYONE], 0).train
    networks, tokenizer = load_base(recipe.backbone)
    system, plain = (
        build_system(recipe, networks, tokenizer),
        AutoModelForCausalLM.from_pretrained(recipe.backbone.base, dtype="float32"),
    )
    adapt([*system.networks(), plain], recipe.backbone)
    stepper, optimiser = (
        Stepper(system, recipe),
        torch.optim.AdamW((w for w in plain.parameters() if w.requires_grad), fused=True),
    )
    batches, first = _first_batches(dialogues, tokenizer, recipe, rounds)

    def ours(number: int) -> None:
        stepper.update(*stepper.backward(first[number], progress=0.5), number, progress=0.5)

    def theirs(number: int) -> None:
        pairs = sorted(
            ((batches.context(n), batches.reply(n)) for n in first[number].numbers.tolist()),
            key=lambda pair: len(pair[0] + pair[1]),
        )
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            part = pairs[start : start + _PAIRS_AT_ONCE]
            ids = pad_sequence([torch.tensor(context + reply) for context, reply in part], batch_first=True)
            labels = [torch.tensor([_IGNORED] * len(context) + reply) for context, reply in part]
            with torch.autocast("cpu", torch.bfloat16, enabled=stepper.bf16):
                loss = plain.train()(ids, labels=pad_sequence(labels, True, _IGNORED), use_cache=False).loss
            loss.backward()
        optimiser.step()
        optimiser.zero_grad()

    compare("The same replies", {"Rejoinder": ours, "transformers, a pair per row": theirs}, rounds)


def self_separation(data: Path, rounds: int) -> None:
    """The literal pass encodes once too, then decodes under all K codes with gradients and keeps the least loss."""
    recipe, dialogues = load_recipe("chvt", {"latent.codes": 8}), load_corpus([data], [data], [EVERYONE], 0).train
    tokenizer = TurnTokenizer.learn((turn.text for d in dialogues for turn in d.turns), recipe.backbone.vocabulary)
    system = build_system(recipe, scratch_networks(recipe, tokenizer), tokenizer).train()
    assert isinstance(system, Seq2SeqSystem)
    _, first = _first_batches(dialogues, tokenizer, recipe, rounds)

    def ours(number: int) -> None:
        terms = system(first[number]).terms
        (terms["reply"] + terms["kl"]).mean().backward()

    def literal(number: int) -> None:
        batch, contexts = first[number], first[number].contexts
        memory, posterior = system.backbone.encode(contexts), system.infer(batch)
        kl, z = posterior.kl(system.gaussians.prior(memory, contexts)), posterior.sample()[:, None]
        shifted = (memory + system.scale * (z + code) for code in system.codes.weight)
        each = torch.stack([system.backbone.nll(batch.replies, rows, contexts.mask) for rows in shifted])
        (each.amin(0) + kl).mean().backward()

    compare("Self-separation, K = 8", {"Rejoinder": ours, "The literal K-fold pass": literal}, rounds)
