"""The corpus as a run may learn it: scrubbed, and with limits on length that suit it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from statistics import fmean

import numpy as np

from rejoinder.dialogues.corpus import Corpus
from rejoinder.dialogues.dialogue import Dialogue, reply_texts
from rejoinder.dialogues.spool import Spool
from rejoinder.privacy.lexicon import Lexicon
from rejoinder.privacy.pipeline import scrub_corpus
from rejoinder.privacy.scrubbing import KeepList
from rejoinder.recipes.loading import with_overrides
from rejoinder.recipes.settings import Recipe
from rejoinder.store.config import FORMAT_VERSION
from rejoinder.text.placeholders import WORD
from rejoinder.training.continuation import EarlierModel

_CHECKS_GUESSES_SINCE = 5  # the format version. An earlier run hid every word that was once taken for a name
_MUCH_HIDDEN = 0.3  # of the replies
_BYTES_PER_TOKEN = 4
_LIMIT_STEP = 32  # tokens
_MAX_MEASURED = 2000  # conversations
_CONTEXT_TURNS = 6
# For each limit: the share of the log that it is to hold, and the most that it may become.
_LIMITS = {"context_tokens": (0.9, 512), "reply_tokens": (0.98, 384)}


@dataclass(frozen=True)
class ScrubbedDialogue:
    corpus: Corpus
    lexicon: Lexicon
    everything: Corpus | None = None  # with the earlier model's conversations too, if the run was given all of them


def scrub(
    corpus: Corpus,
    recipe: Recipe,
    format_version: int,
    earlier: EarlierModel | None,
    already_learned: Sequence[Dialogue],
) -> ScrubbedDialogue:
    """The conversations that an `earlier` model has learned already count towards which words are common."""
    if not earlier:
        return ScrubbedDialogue(*as_learned(corpus, recipe, format_version))
    has_everything = earlier.has_learned_only(already_learned)
    # A week with few customers must not pass for a few long chats, whose conversations each count for themselves.
    is_excerpt = not has_everything and not recipe.has_acts
    both = Spool(replace(dialogue, is_excerpt=is_excerpt) for dialogue in chain(corpus.train, already_learned))
    learned, lexicon = as_learned(replace(corpus, train=both), recipe, format_version, earlier.model.lexicon)
    new = replace(learned, train=Spool(islice(learned.train, len(corpus.train))))
    return ScrubbedDialogue(new, lexicon, learned if has_everything else None)


def as_learned(
    corpus: Corpus, recipe: Recipe, format_version: int = FORMAT_VERSION, known: Lexicon | None = None
) -> tuple[Corpus, Lexicon]:
    """Scrub a corpus, if the recipe says so, as the releases of a run's format do. Its lexicon comes with it.

    `known` is the lexicon of the model that the run carries on from.
    """
    if recipe.privacy.scrub:
        hides_guessed_names = format_version < _CHECKS_GUESSES_SINCE
        return scrub_corpus(corpus, KeepList(recipe.privacy.keep), hides_guessed_names=hides_guessed_names, known=known)
    lexicon = Lexicon.compile(corpus.train) if recipe.reply.slots or recipe.training.checked_replies else Lexicon()
    return corpus, lexicon.including(known or Lexicon())


def rarity_advice(corpus: Corpus) -> str | None:
    """Say so if scrubbing has hidden rare words in many of the replies."""
    share = fmean(f"{WORD}]" in reply for reply in reply_texts(corpus.train))
    if share < _MUCH_HIDDEN:
        return None
    return (
        f"{share:.0%} of the replies have a word that only one customer's conversations have. Such a word "
        "could be a name, so it is not learned. More conversations will help. If nothing in this log is private, "
        "--set privacy.scrub=false learns everything."
    )


def with_fitted_limits(recipe: Recipe, dialogues: Sequence[Dialogue]) -> Recipe:
    """Fit the lengths of a network's context and replies to a log, so that long mail is read and learned whole.

    A limit is only ever raised, and one that the recipe or a setting names is left alone.
    """
    lengths: dict[str, list[int]] = {name: [] for name in _LIMITS}
    for dialogue in dialogues[:: math.ceil(len(dialogues) / _MAX_MEASURED)]:
        sizes = [len(turn.text.encode()) for turn in dialogue.turns]
        for index in dialogue.reply_indices():
            lengths["context_tokens"].append(sum(sizes[max(index - _CONTEXT_TURNS, 0) : index]))
            lengths["reply_tokens"].append(sizes[index])
    changes = {}
    for name, (share, ceiling) in _LIMITS.items():
        if name not in recipe.backbone.model_fields_set:
            needed = _LIMIT_STEP * math.ceil(np.quantile(lengths[name], share) / _BYTES_PER_TOKEN / _LIMIT_STEP)
            changes[f"backbone.{name}"] = max(min(needed, ceiling), getattr(recipe.backbone, name))
    return with_overrides(recipe, changes)
