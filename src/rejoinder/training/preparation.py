"""The stages before the first step: scrubbing, a tokenizer, and a code for every reply."""

import math
from itertools import accumulate
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from rejoinder.corpus.customers import Customers
from rejoinder.corpus.dialogue import reply_texts
from rejoinder.corpus.loading import Corpus
from rejoinder.corpus.phrasebook import Phrasebook
from rejoinder.corpus.privacy.lexicon import Lexicon
from rejoinder.corpus.privacy.pipeline import scrub_corpus
from rejoinder.corpus.privacy.placeholders import WORD
from rejoinder.corpus.privacy.scrubbing import KeepList
from rejoinder.corpus.tokens import SCRATCH_MARKS, TurnTokenizer
from rejoinder.model.constants import NO_CODE
from rejoinder.model.interface import System
from rejoinder.recipes.settings import BackboneSettings, Recipe
from rejoinder.store import files
from rejoinder.store.config import FORMAT_VERSION
from rejoinder.store.files import reading
from rejoinder.training.checkpoint import Tensors
from rejoinder.training.clustering import Clusters, exchanges
from rejoinder.training.intents import group_into_intents
from rejoinder.training.team import the_team

_MUCH_HIDDEN = 0.3
_PHRASEBOOK_REPLIES = 80_000  # about the most that are read for it


def as_learned(corpus: Corpus, recipe: Recipe, format_version: int = FORMAT_VERSION) -> tuple[Corpus, Lexicon]:
    """Nothing after this sees the corpus unscrubbed, where the recipe scrubs. The version is that of the run's start."""
    if recipe.privacy.scrub:
        return scrub_corpus(corpus, KeepList(recipe.privacy.keep), trusts_guesses=format_version < 5)
    return corpus, Lexicon.compile(corpus.train) if recipe.reply.slots or recipe.training.checked_replies else Lexicon()


def rarity_advice(corpus: Corpus) -> str | None:
    share = fmean(f"{WORD}]" in reply for reply in reply_texts(corpus.train))
    if share < _MUCH_HIDDEN:
        return None
    return (
        f"{share:.0%} of the replies have a word that only one customer's conversations have. Such a word "
        "could be a name, so it is not learned. More conversations will help. If nothing in this log is private, "
        "--set privacy.scrub=false learns everything."
    )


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


def describe_codes(corpus: Corpus, system: System, codes: Tensor) -> Phrasebook:
    """Give each code its intent, and list its phrases. Without given codes, all replies are of one kind."""
    if (intents := system.intents()) is not None:
        intents.copy_(torch.from_numpy(group_into_intents(exchanges(corpus.train), codes.numpy(), len(intents))))
    kinds, step = codes.clamp(min=0).tolist(), math.ceil(len(codes) / _PHRASEBOOK_REPLIES)
    starts = [0, *accumulate(len(dialogue.reply_indices()) for dialogue in corpus.train)]

    def coded(index: int) -> list[tuple[str, int]]:
        return list(zip(reply_texts([corpus.train[index]]), kinds[starts[index] : starts[index + 1]], strict=True))

    replies = [[reply for index in group for reply in coded(index)] for group in Customers(corpus.train).groups[::step]]
    return Phrasebook.compile(replies, 1 if intents is None else len(intents))
