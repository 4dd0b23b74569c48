"""Training speed: beside a plain transformers loop, and self-separation beside the literal K-fold pass."""

from collections.abc import Mapping, Sequence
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
_IGNORED = -100  # the label that transformers leaves out of the loss


def against_a_plain_loop(data: Path, rounds: int, settings: Mapping[str, object]) -> None:
    """In each round both learn the same replies. The plain loop has our adapters, and rows sorted by length."""
    recipe = load_recipe("pretrained", settings)
    networks, tokenizer = load_base(recipe.backbone)
    system = build_system(recipe, networks, tokenizer)
    plain = AutoModelForCausalLM.from_pretrained(recipe.backbone.base, dtype="float32")
    adapt([*system.networks(), plain], recipe.backbone)
    stepper = Stepper(system, recipe)
    optimiser = torch.optim.AdamW((weight for weight in plain.parameters() if weight.requires_grad), fused=True)
    source, batches = _batches(_dialogues(data), tokenizer, recipe, rounds)

    def ours(number: int) -> None:
        losses, is_finite = stepper.backward(batches[number], progress=0.5)
        stepper.update(losses, is_finite, number, progress=0.5)

    def theirs(number: int) -> None:
        pairs = [(source.context(index), source.reply(index)) for index in batches[number].numbers.tolist()]
        pairs.sort(key=lambda pair: len(pair[0]) + len(pair[1]))
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            part = pairs[start : start + _PAIRS_AT_ONCE]
            ids = pad_sequence([torch.tensor(context + reply) for context, reply in part], batch_first=True)
            label_rows = [torch.tensor([_IGNORED] * len(context) + reply) for context, reply in part]
            labels = pad_sequence(label_rows, batch_first=True, padding_value=_IGNORED)
            with torch.autocast("cpu", torch.bfloat16, enabled=stepper.bf16):
                loss = plain.train()(ids, labels=labels, use_cache=False).loss
            loss.backward()
        optimiser.step()
        optimiser.zero_grad()

    compare("The same replies", {"Rejoinder": ours, "transformers, a pair per row": theirs}, len(batches))


def self_separation(data: Path, rounds: int, settings: Mapping[str, object]) -> None:
    """The literal pass encodes once too, then decodes under all K codes with gradients and keeps the least loss."""
    recipe = load_recipe("chvt", {"latent.codes": 8, **settings})
    dialogues = _dialogues(data)
    texts = (turn.text for dialogue in dialogues for turn in dialogue.turns)
    tokenizer = TurnTokenizer.learn(texts, recipe.backbone.vocabulary)
    system = build_system(recipe, scratch_networks(recipe, tokenizer), tokenizer).train()
    assert isinstance(system, Seq2SeqSystem)
    _, batches = _batches(dialogues, tokenizer, recipe, rounds)

    def ours(number: int) -> None:
        terms = system(batches[number]).terms
        (terms["reply"] + terms["kl"]).mean().backward()

    def literal(number: int) -> None:
        batch = batches[number]
        contexts = batch.contexts
        memory = system.backbone.encode(contexts)
        posterior = system.infer(batch)
        kl = posterior.kl(system.gaussians.prior(memory, contexts))
        z = posterior.sample()
        memories = [system.add_latent(memory, z + code) for code in system.codes.weight]
        nll_per_code = torch.stack([system.backbone.nll(batch.replies, each, contexts.mask) for each in memories])
        (nll_per_code.amin(0) + kl).mean().backward()

    title = f"Self-separation, K = {recipe.latent.codes}"
    compare(title, {"Rejoinder": ours, "The literal K-fold pass": literal}, len(batches))


def _dialogues(data: Path) -> Sequence[Dialogue]:
    """The file is also named as the validation data, so that none of it is held out."""
    return load_corpus([data], [data], [EVERYONE], seed=0).train


def _batches(
    dialogues: Sequence[Dialogue], tokenizer: TurnTokenizer, recipe: Recipe, rounds: int
) -> tuple[Batches, list[Batch]]:
    """Return the source of batches, and one batch for each round as far as the data goes. The codes are random."""
    reply_count = sum(len(dialogue.reply_indices()) for dialogue in dialogues)
    codes = torch.randint(recipe.latent.codes, (reply_count,))
    source = Batches(make_examples(dialogues, tokenizer, recipe.backbone), codes, recipe.training.batch_tokens, seed=0)
    return source, source.sample(rounds * recipe.training.batch_tokens, _CPU)
