"""The corpus as a run may learn it."""

from statistics import fmean

from rejoinder.dialogues.corpus import Corpus
from rejoinder.dialogues.dialogue import reply_texts
from rejoinder.privacy.lexicon import Lexicon
from rejoinder.privacy.pipeline import scrub_corpus
from rejoinder.privacy.scrubbing import KeepList
from rejoinder.recipes.settings import Recipe
from rejoinder.store.config import FORMAT_VERSION
from rejoinder.text.placeholders import WORD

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
