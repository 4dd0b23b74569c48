"""What makes a run the same run, so that a repeated command resumes it.

The text that a run learns is part of its identity. So whatever changes that text makes another run, be it an option, a
column of names or a release that scrubs more, and no tokenizer or weights carry over what is now hidden.
"""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from tokenizers import Tokenizer

from rejoinder.dialogues.corpus import Corpus
from rejoinder.errors import RejoinderError
from rejoinder.privacy.lexicon import Lexicon, units
from rejoinder.recipes.loading import load_recipe
from rejoinder.recipes.settings import Recipe
from rejoinder.store import files
from rejoinder.store.config import FORMAT_VERSION, is_finished
from rejoinder.store.run_record import RunRecord
from rejoinder.text.placeholders import PERSONAL

# Settings that may change while a run stays the same run.
_FREE_SETTINGS: dict[str, bool | set[str]] = {
    "name": True,
    "reply": True,
    "training": {
        "minutes",
        "steps",
        "most_epochs",
        "checkpoint_seconds",
        "precision",
        "checked_replies",
        "from_starter",
    },
}


def run_identity(recipe: Recipe, corpus_digest: str, seed: int) -> str:
    shaping = recipe.model_dump_json(exclude=_FREE_SETTINGS, exclude_defaults=True)  # unchanged by later settings
    return hashlib.sha256(f"{corpus_digest} {seed} {shaping}".encode()).hexdigest()


def recipe_of(record: RunRecord, name: str | Path, changes: Mapping[str, object], seed: int) -> Recipe | None:
    """The recipe with which a command goes on with the recorded run. None if it asks for another recipe or seed.

    A later release may change a built-in recipe. A run that has begun keeps it as it was.
    """
    for built_in in ({}, record.built_in_recipes()):
        with suppress(RejoinderError):  # the changes may suit only one of the two
            recipe = load_recipe(name, changes, built_in)
            if run_identity(recipe, record.corpus_digest, seed) == record.identity:
                return recipe
    return None


def difference(earlier: RunRecord, now: RunRecord) -> str | None:
    """Why they are different runs, if they are."""
    if earlier.format_version > FORMAT_VERSION:
        return "a later release began it"
    if (earlier.columns, earlier.dates, earlier.encoding) != (now.columns, now.dates, now.encoding):
        return "its --column, --dates or --encoding differ"
    if earlier.format_version < now.format_version and not earlier.learned_digest:
        return "its data, recipe or seed differ, or the release that began it may have learned text that is now hidden"
    if earlier.identity != now.identity:
        return "its data, recipe or seed differ"
    if earlier.learned_digest not in ("", now.learned_digest):
        return "its data is now scrubbed differently"
    return None


def learned_nothing_hidden(folder: Path, record: RunRecord, corpus: Corpus, learned: Corpus) -> bool:
    """For a run without a digest of its learned text, as far as its lexicon and tokenizer show what that was."""
    if corpus.digest() == learned.digest():
        return True
    if any(f"{PERSONAL}]" in turn.text for dialogue in learned.train for turn in dialogue.turns):
        return False  # such runs learned personal facts like any text
    hidden = _words(corpus) - _words(learned)
    if record.format_version >= files.SINCE_VERSION[files.LEXICON] and is_finished(folder, record.name):
        with files.reading(folder / files.LEXICON) as path:
            if hidden.intersection(Lexicon.model_validate_json(path.read_bytes()).words):
                return False
    if not (path := folder / files.RUN_FOLDER / files.TOKENIZER).exists():
        return True
    with files.reading(path):
        tokenizer = Tokenizer.from_file(str(path))
    tokens = {word for token in range(tokenizer.get_vocab_size()) for word in units(tokenizer.decode([token]))}
    # A hidden word is a token by chance if it is a piece of some other word, or of a placeholder.
    pieces = " ".join({piece for d in learned.train for turn in d.turns for piece in turn.text.casefold().split()})
    return all(token in pieces for token in tokens & hidden if len(token) > 1)


def _words(corpus: Corpus) -> set[str]:
    return {word for dialogue in corpus.train for turn in dialogue.turns for word in units(turn.text)}
