"""The corpus as a run may learn it: scrubbed, and with limits on length that suit it."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from rejoinder.dialogues.corpus import Corpus
from rejoinder.dialogues.dialogue import Dialogue, reply_texts
from rejoinder.privacy.lexicon import Lexicon
from rejoinder.privacy.pipeline import scrub_corpus
from rejoinder.privacy.scrubbing import KeepList
from rejoinder.recipes.loading import with_overrides
from rejoinder.recipes.settings import Recipe
from rejoinder.store.config import FORMAT_VERSION
from rejoinder.text.placeholders import WORD

# The corpus as a run may learn it.

_MUCH_HIDDEN = 0.3


def as_learned(
    corpus: Corpus, recipe: Recipe, format_version: int = FORMAT_VERSION, known: Lexicon | None = None
) -> tuple[Corpus, Lexicon]:
    """Nothing after this sees the corpus unscrubbed, where the recipe scrubs. The version is the run's own.

    `known` is the lexicon of the model that the run carries on from.
    """
    if recipe.privacy.scrub:
        return scrub_corpus(corpus, KeepList(recipe.privacy.keep), trusts_guesses=format_version < 5, known=known)
    lexicon = Lexicon.compile(corpus.train) if recipe.reply.slots or recipe.training.checked_replies else Lexicon()
    return corpus, lexicon.including(known or Lexicon())


def rarity_advice(corpus: Corpus) -> str | None:
    share = fmean(f"{WORD}]" in reply for reply in reply_texts(corpus.train))
    if share < _MUCH_HIDDEN:
        return None
    return (
        f"{share:.0%} of the replies have a word that only one customer's conversations have. Such a word "
        "could be a name, so it is not learned. More conversations will help. If nothing in this log is private, "
        "--set privacy.scrub=false learns everything."
    )


# Fitting the lengths of a network's context and replies to a log, so that long mail is read and learned whole.

_BYTES_PER_TOKEN = 4
_STEP = 32  # tokens
_MAX_CONVERSATIONS = 2000
_CONTEXT_TURNS = 6
# For each limit: the share of the log that it is to hold, and the most that it may become.
_LIMITS = {"context_tokens": (0.9, 512), "reply_tokens": (0.98, 384)}


def with_fitted_limits(recipe: Recipe, dialogues: Sequence[Dialogue]) -> Recipe:
    """A limit is only ever raised, and one that the recipe or a setting names is left alone."""
    lengths: dict[str, list[int]] = {name: [] for name in _LIMITS}
    for dialogue in dialogues[:: math.ceil(len(dialogues) / _MAX_CONVERSATIONS)]:
        sizes = [len(turn.text.encode()) for turn in dialogue.turns]
        for index in dialogue.reply_indices():
            lengths["context_tokens"].append(sum(sizes[max(index - _CONTEXT_TURNS, 0) : index]))
            lengths["reply_tokens"].append(sizes[index])
    changes = {}
    for name, (share, most) in _LIMITS.items():
        if name not in recipe.backbone.model_fields_set:
            needed = _STEP * math.ceil(np.quantile(lengths[name], share) / _BYTES_PER_TOKEN / _STEP)
            changes[f"backbone.{name}"] = max(min(needed, most), getattr(recipe.backbone, name))
    return with_overrides(recipe, changes)
