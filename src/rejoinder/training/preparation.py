"""The stages before the first step: a tokenizer, and a code for every reply."""

from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from rejoinder.dialogues.corpus import Corpus
from rejoinder.dialogues.tokenizer import SCRATCH_MARKS, TurnTokenizer
from rejoinder.model.base import System
from rejoinder.model.constants import NO_CODE
from rejoinder.recipes.settings import BackboneSettings
from rejoinder.store import files
from rejoinder.store.files import reading
from rejoinder.training.checkpoint import Tensors
from rejoinder.training.clustering import Clusters, exchanges
from rejoinder.training.intents import group_into_intents
from rejoinder.training.team import the_team


def scratch_tokenizer(corpus: Corpus, settings: BackboneSettings, run_folder: Path) -> TurnTokenizer:
    """Learned once per run and kept beside the checkpoint."""
    path = run_folder / files.TOKENIZER

    def kept_or_learned() -> Tokenizer:
        if path.exists():
            with reading(path):
                return Tokenizer.from_file(str(path))
        texts = (turn.text for dialogue in corpus.train for turn in dialogue.turns)
        learned = TurnTokenizer.learn(texts, settings.vocabulary).tokenizer
        with files.replacing(path) as draft:
            draft.write_text(learned.to_str(), encoding="utf-8")
        return learned

    return TurnTokenizer(the_team().from_leader(kept_or_learned), SCRATCH_MARKS)


def assign_codes(corpus: Corpus, system: System, seed: int) -> Tensors:
    """A code for each training and validation reply, where the system learns from given codes."""
    parts = {"train": exchanges(corpus.train), "valid": exchanges(corpus.valid)}
    if system.intents() is None:
        return {name: torch.full((len(part),), NO_CODE) for name, part in parts.items()}
    clusters = Clusters(parts["train"], system.code_count, seed)
    train = clusters.assign(parts["train"])
    valid = clusters.assign(parts["valid"], among=np.unique(train))  # a code with no training reply has no probability
    return {"train": torch.from_numpy(train), "valid": torch.from_numpy(valid)}


def group_codes(corpus: Corpus, system: System, codes: Tensor) -> None:
    """Give each code its intent, where the system has such."""
    if (intents := system.intents()) is not None:
        intents.copy_(torch.from_numpy(group_into_intents(exchanges(corpus.train), codes.numpy(), len(intents))))
