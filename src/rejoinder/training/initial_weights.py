"""The tokenizer and weights that a run begins from, and making sure that a resumed run has the same."""

from pathlib import Path
from zlib import crc32

import torch
from tokenizers import Tokenizer
from transformers import PreTrainedModel

from rejoinder.dialogues.corpus import Corpus
from rejoinder.dialogues.tokenizer import SCRATCH_MARKS, TurnTokenizer
from rejoinder.errors import RejoinderError
from rejoinder.recipes.networks import Networks
from rejoinder.recipes.settings import BackboneSettings, Recipe
from rejoinder.store import files
from rejoinder.store.bundled import ADAPTER, Adapter
from rejoinder.store.config import read_config, stored_name
from rejoinder.training.checkpoint import Checkpoint, RunState
from rejoinder.training.distributed import current_group


def prepare_start(
    networks: Networks,
    tokenizer: TurnTokenizer,
    recipe: Recipe,
    checkpoint: Checkpoint | None,
    run_folder: Path,
    starter: Path,
) -> RunState:
    """Merge the starter's adapters in if they are wanted and fit, and give the state before the first step.

    That has checksums of all that the run begins from, and it goes on from a checkpoint only if they still hold.
    """
    start = RunState(tokenizer_checksum=crc32(ascii(sorted(tokenizer.vocabulary.items())).encode()))
    base = stored_name(recipe.backbone.base)
    if base:
        fits = recipe.training.from_starter and base == read_config(starter).recipe.backbone.base
        start.base_checksum = _weights_checksum(networks)
        start.from_starter = checkpoint.state.from_starter if checkpoint else fits
    if start.from_starter:
        with files.reading(starter / ADAPTER) as path:
            start.starter_checksum = files.checksum(path)
        _merge(Adapter(starter), networks.main)
    part = _changed_part(checkpoint.state, start) if checkpoint else None
    if part:
        path = run_folder / files.CHECKPOINT
        raise RejoinderError(f"The {part} has changed since this run began. Delete {path} to start it again.")
    return start


def _weights_checksum(networks: Networks) -> int:
    checksum = 0
    for network in filter(None, networks):
        for weight in network.parameters():
            checksum = crc32(weight.detach().contiguous().numpy(), checksum)
    return checksum


@torch.no_grad()
def _merge(adapter: Adapter, network: PreTrainedModel) -> None:
    for name, weight in network.named_parameters():
        change = adapter.change_to(name)
        if change is not None:
            weight += torch.from_numpy(change)


def _changed_part(then: RunState, now: RunState) -> str | None:
    if then.base_checksum != now.base_checksum:
        return "base model"
    if then.starter_checksum != now.starter_checksum:
        return "starter model"
    if then.tokenizer_checksum not in (None, now.tokenizer_checksum):
        return "tokenizer"
    return None


def scratch_tokenizer(corpus: Corpus, settings: BackboneSettings, run_folder: Path) -> TurnTokenizer:
    """Learn a tokenizer once per run, and keep it beside the checkpoint."""
    path = run_folder / files.TOKENIZER

    def kept_or_learned() -> Tokenizer:
        if path.exists():
            with files.reading(path):
                return Tokenizer.from_file(str(path))
        texts = (turn.text for dialogue in corpus.train for turn in dialogue.turns)
        learned = TurnTokenizer.learn(texts, settings.vocabulary).tokenizer
        with files.replacing(path) as draft:
            draft.write_text(learned.to_str(), encoding="utf-8")
        return learned

    return TurnTokenizer(current_group().run_on_main(kept_or_learned), SCRATCH_MARKS)
