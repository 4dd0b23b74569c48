"""The stages before the first step: a tokenizer, a network, and a code for every reply."""

from pathlib import Path

import torch
from tokenizers import Tokenizer

from rejoinder.corpus.loading import Corpus
from rejoinder.corpus.tokens import SCRATCH_MARKS, TurnTokenizer
from rejoinder.model.batch import NO_CODE
from rejoinder.model.interface import System
from rejoinder.recipes.settings import BackboneSettings
from rejoinder.store import files
from rejoinder.store.folder import reading
from rejoinder.training.checkpoint import Tensors
from rejoinder.training.clustering import Clusters, exchanges
from rejoinder.training.intents import group_into_intents


def scratch_tokenizer(corpus: Corpus, settings: BackboneSettings, run_folder: Path) -> TurnTokenizer:
    """Learned once per run and kept beside the checkpoint."""
    path = run_folder / files.TOKENIZER
    if path.exists():
        with reading(path):
            return TurnTokenizer(Tokenizer.from_file(str(path)), SCRATCH_MARKS)
    tokenizer = TurnTokenizer.learn((turn.text for d in corpus.train for turn in d.turns), settings.vocabulary)
    with files.replacing(path) as draft:
        draft.write_text(tokenizer.tokenizer.to_str(), encoding="utf-8")
    return tokenizer


def assign_codes(corpus: Corpus, system: System, seed: int) -> Tensors:
    """A code for each training and validation reply, and an intent for each code, where the system learns from those."""
    parts = {"train": exchanges(corpus.train), "valid": exchanges(corpus.valid)}
    if system.intents() is None:
        return {name: torch.full((len(part),), NO_CODE) for name, part in parts.items()}
    clusters = Clusters(parts["train"], system.code_count, seed)
    codes = {name: clusters.assign(part) for name, part in parts.items()}
    codes["intents"] = group_into_intents(parts["train"], codes["train"], system.code_count)
    return {name: torch.from_numpy(values).long() for name, values in codes.items()}
