"""`train-bundled`: making one of the models that come with Rejoinder, from the reply sets in the package."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from zlib import crc32

import torch
from rich.console import Console
from torch import nn

from rejoinder.corpus.dialogue import ASSISTANT, Dialogue
from rejoinder.corpus.privacy.lexicon import Lexicon
from rejoinder.corpus.reply_sets import ReplySet
from rejoinder.corpus.tokens import TurnTokenizer
from rejoinder.errors import RejoinderError
from rejoinder.model.constants import ACT_OVERLAP
from rejoinder.recipes.building import build_system
from rejoinder.recipes.loading import load_recipe
from rejoinder.recipes.settings import Recipe
from rejoinder.store import files
from rejoinder.store.bundled import BUNDLED, DOWNLOADS, bundled_reply_sets, save_adapter
from rejoinder.store.config import Calibration, ModelConfig, stored_name
from rejoinder.training.adapting import adapt
from rejoinder.training.base_model import base_revisions, load_base
from rejoinder.training.calibration import familiar_range
from rejoinder.training.checkpoint import Checkpoint
from rejoinder.training.loop import Trainer
from rejoinder.training.open_chat import MARKS, act_overlap
from rejoinder.training.set_batches import SetBatches
from rejoinder.training.summary import summarise

_HELD_OUT = 25  # one conversation in so many
_RUN_NAME = "bundled-run.txt"
_SEED = 0


def train_bundled(name: str, out: Path, settings: Mapping[str, object], console: Console) -> Path:
    """Train into `out`, or resume doing so. Gives the folder whose files are to be bundled."""
    if name not in DOWNLOADS:
        raise RejoinderError(f"There is no bundled model {name[:40]!r}. Choose from {', '.join(DOWNLOADS)}.")
    recipe, sets = load_recipe(BUNDLED / name / "chat.toml", settings), bundled_reply_sets()
    run = _claim(out, recipe, sets)
    train = [found for found in sets if not _is_held_out(found)]
    valid = [found for found in sets if _is_held_out(found)]

    networks, tokenizer = load_base(recipe.backbone)
    tokenizer = tokenizer.with_marks(*MARKS)
    torch.manual_seed(_SEED)
    system = build_system(recipe, networks, tokenizer)
    adapt(system.networks(), recipe.backbone)
    batches = [SetBatches(part, tokenizer, recipe, _SEED) for part in (train, valid)]
    trainer = Trainer(system, recipe, batches[0], batches[1], {}, out)
    if trainer.stepper.bf16:
        _halve_frozen_layers(system)
    if checkpoint := Checkpoint.found_in(out):
        trainer.restore(checkpoint)
        console.print(f"Resuming at step {checkpoint.state.step:,}.")
    ending = trainer.run(console)

    lexicon = _lexicon(train, tokenizer)
    rate, limit = familiar_range([found.turns for found in valid], lexicon)
    backbone = recipe.backbone.model_copy(update={"base": stored_name(recipe.backbone.base)})
    replies = sum(len(found.replies) for found in train)
    config = ModelConfig(
        run=run,
        recipe=recipe.model_copy(update={"backbone": backbone}),
        architecture=networks.architectures()[0],
        marks=tokenizer.marks,
        repliers=(ASSISTANT,),
        summary=summarise(ending, trainer.state, len(train), replies, batches[0].per_epoch),
        calibration=Calibration(unknown_rate=rate, most_strangeness=limit),
        revisions=base_revisions(recipe.backbone),
    )
    trained = {key: weight.detach().cpu().numpy() for key, weight in system.named_parameters() if weight.requires_grad}
    save_adapter(config, trained | {ACT_OVERLAP: act_overlap(train)}, out / name)
    with files.replacing(out / name / files.LEXICON) as draft:
        draft.write_text(lexicon.model_dump_json(), encoding="utf-8")
    return out / name


def _claim(out: Path, recipe: Recipe, sets: Sequence[ReplySet]) -> str:
    """Give the run's name, unless the folder holds something else."""
    run = f"{crc32(ascii([recipe.model_dump(exclude={'reply'}), sets]).encode()):08x}"
    marker = out / _RUN_NAME
    if out.exists() and any(out.iterdir()) and not (marker.exists() and marker.read_text() == run):
        raise RejoinderError(f"{out} holds something else, or a run with other data or settings. Choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    marker.write_text(run)
    return run


def _is_held_out(found: ReplySet) -> bool:
    return crc32(found.turns[-1].text.encode()) % _HELD_OUT == 0


def _halve_frozen_layers(system: nn.Module) -> None:
    """Autocast would otherwise convert them at every step. They are not saved, so nothing is lost."""
    for module in system.modules():
        if isinstance(module, nn.Linear) and not module.weight.requires_grad:
            module.weight = nn.Parameter(module.weight.bfloat16(), requires_grad=False)


def _lexicon(sets: Sequence[ReplySet], tokenizer: TurnTokenizer) -> Lexicon:
    """A word that the base model has a token for is no reason to keep quiet."""
    own = Lexicon.compile([Dialogue(found.turns) for found in sets]).known
    pieces = (tokenizer.tokenizer.decode([token]) for token in range(tokenizer.size))
    whole = {piece[1:].casefold() for piece in pieces if piece[:1] == " " and piece[1:].isalpha() and len(piece) > 3}
    return Lexicon(words=sorted(whole | own))
