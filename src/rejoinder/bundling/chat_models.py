"""`train-bundled`: making one of the models that come with Rejoinder, from the reply sets in the package.

The fit score learns most from the generator's own mistakes. So a first stage learns the written sets and the judged
replies of an earlier adapter, and a second one the judged replies that the first stage itself wrote. A third learns
the written sets again, with the judged replies of both finished models, and conversations that invite a hurtful reply.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import numpy as np
import torch
from rich.console import Console
from torch import nn

from rejoinder.dialogues.dialogue import ASSISTANT, Dialogue
from rejoinder.dialogues.reply_sets import ReplySet
from rejoinder.dialogues.tokenizer import TurnTokenizer
from rejoinder.errors import RejoinderError
from rejoinder.model.base import best_device
from rejoinder.model.constants import ACT_OVERLAP
from rejoinder.privacy.lexicon import Lexicon
from rejoinder.recipes.building import build_system
from rejoinder.recipes.loading import load_recipe, with_overrides, with_scaled_rates
from rejoinder.recipes.settings import Recipe
from rejoinder.store import files
from rejoinder.store.bundled import BUNDLED, DATA_FILES, DOWNLOADS, bundled_reply_sets, save_adapter
from rejoinder.store.config import Calibration, ModelConfig, stored_name
from rejoinder.training.adapters import adapt
from rejoinder.training.base_model import base_revisions, load_base
from rejoinder.training.batches import SetBatches
from rejoinder.training.calibration import familiar_range
from rejoinder.training.checkpoint import Checkpoint
from rejoinder.training.open_chat import MARKS, act_overlap
from rejoinder.training.summary import summarise
from rejoinder.training.trainer import run_stage, uses_bf16

_HELD_OUT = 25  # one conversation in so many
_REHEARSED = 4  # the second stage goes over one written set in so many again, so as not to forget
_LATER_RATE = 0.5  # of the first stage's learning rates
_STAGE_NAMES = "first", "second", "third"
_MIN_OOD_LIMIT = 7.0  # a few rare words or names stay below it, and a sentence in another language does not
_SEED = 0


class _Stage(NamedTuple):
    name: str
    recipe: Recipe
    sets: list[ReplySet]


def train_bundled(name: str, out: Path, settings: Mapping[str, object], console: Console) -> Path:
    """Train into `out`, or resume doing so. Gives the folder whose files are to be bundled."""
    if name not in DOWNLOADS:
        raise RejoinderError(f"There is no bundled model {name[:40]!r}. Choose from {', '.join(DOWNLOADS)}.")
    recipe = load_recipe(BUNDLED / name / "chat.toml", settings)
    _refuse_other_files(out, name)
    sets = bundled_reply_sets()
    train = _without_held_out(sets)
    valid = list(filter(_is_held_out, sets))
    stages = _stages(recipe)
    run = _claim(out, stages)

    networks, tokenizer = load_base(recipe.backbone)
    tokenizer = tokenizer.with_marks(*MARKS)
    torch.manual_seed(_SEED)
    system = build_system(recipe, networks, tokenizer)
    adapt(system.networks(), recipe.backbone)
    if uses_bf16(recipe.training.precision, best_device()):
        _cast_frozen_layers_to_bf16(system)
    validation = SetBatches(valid, tokenizer, recipe, _SEED)
    for stage in stages:
        console.print(f"The {stage.name} stage learns from {len(stage.sets):,} conversations.")
        batches = SetBatches(stage.sets, tokenizer, recipe, _SEED)
        run_stage(system, stage.recipe, batches, validation, out / stage.name, console)
    state = Checkpoint.load(out / stages[-1].name / files.CHECKPOINT).state

    lexicon = _lexicon(train, tokenizer)
    rate, limit = familiar_range([reply_set.turns for reply_set in valid], lexicon)
    backbone = recipe.backbone.model_copy(update={"base": stored_name(recipe.backbone.base)})
    replies = sum(len(reply_set.replies) for reply_set in train)
    config = ModelConfig(
        run=run,
        recipe=recipe.model_copy(update={"backbone": backbone}),
        architecture=networks.architectures()[0],
        marks=tokenizer.marks,
        repliers=(ASSISTANT,),
        summary=summarise("steps", state, len(train), replies, batches.per_epoch),
        calibration=Calibration(unknown_rate=rate, most_strangeness=max(limit, _MIN_OOD_LIMIT)),
        revisions=base_revisions(recipe.backbone),
    )
    save_adapter(config, _trained_weights(system) | {ACT_OVERLAP: act_overlap(train)}, out / name)
    with files.replacing(out / name / files.LEXICON) as draft:
        draft.write_text(lexicon.model_dump_json(), encoding="utf-8")
    return out / name


def _stages(recipe: Recipe) -> list[_Stage]:
    written, earlier, own, latest, tact = DATA_FILES

    def sets_of(*names: str) -> list[ReplySet]:
        return _without_held_out(bundled_reply_sets(names))

    first = with_overrides(recipe, {"training.steps": recipe.stages.reference_steps})
    second = with_scaled_rates(recipe, _LATER_RATE)
    third = with_overrides(second, {"training.steps": recipe.stages.last_steps})
    return [
        _Stage("first", first, sets_of(written, earlier)),
        _Stage("second", second, sets_of(own) + sets_of(written)[::_REHEARSED]),
        _Stage("third", third, sets_of(written, latest, tact)),
    ]


def _refuse_other_files(out: Path, name: str) -> None:
    if not out.exists():
        return
    others = {path.name for path in out.iterdir()} - {*_STAGE_NAMES, name}
    if others:
        raise RejoinderError(f"{out} already has files in it, such as {min(others)}. Choose another --out.")


def _claim(out: Path, stages: Sequence[_Stage]) -> str:
    """Give the run's name. A stage that was begun with other data or settings is never resumed."""
    checksum = 0
    for stage in stages:
        checksum = crc32(ascii([stage.recipe.model_dump(exclude={"reply"}), stage.sets]).encode(), checksum)
        marker = out / stage.name / "checksum.txt"
        if marker.parent.exists() and not (marker.exists() and marker.read_text() == str(checksum)):
            raise RejoinderError(f"{marker.parent} is of a run with other data or settings. Choose another --out.")
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.write_text(str(checksum))
    return f"{checksum:08x}"


def _without_held_out(sets: Sequence[ReplySet]) -> list[ReplySet]:
    return [reply_set for reply_set in sets if not _is_held_out(reply_set)]


def _is_held_out(reply_set: ReplySet) -> bool:
    return crc32(reply_set.turns[-1].text.encode()) % _HELD_OUT == 0


def _trained_weights(system: nn.Module) -> dict[str, np.ndarray]:
    trained = {name: weight for name, weight in system.named_parameters() if weight.requires_grad}
    return {name: weight.detach().cpu().numpy().copy() for name, weight in trained.items()}


def _cast_frozen_layers_to_bf16(system: nn.Module) -> None:
    """Autocast would otherwise convert them at every step. They are not saved, so nothing is lost."""
    for module in system.modules():
        if isinstance(module, nn.Linear) and not module.weight.requires_grad:
            module.weight = nn.Parameter(module.weight.bfloat16(), requires_grad=False)


def _lexicon(sets: Sequence[ReplySet], tokenizer: TurnTokenizer) -> Lexicon:
    """A word that the base model has a token for is no reason to keep quiet."""
    own = Lexicon.compile([Dialogue(reply_set.turns) for reply_set in sets]).known
    pieces = (tokenizer.tokenizer.decode([token]) for token in range(tokenizer.size))
    whole = {piece[1:].casefold() for piece in pieces if piece[:1] == " " and piece[1:].isalpha() and len(piece) > 3}
    return Lexicon(words=sorted(whole | own))
