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
from rejoinder.privacy.lexicon import Lexicon
from rejoinder.privacy.rules import units
from rejoinder.recipes.loading import load_recipe
from rejoinder.recipes.settings import Recipe
from rejoinder.store import files
from rejoinder.store.config import FORMAT_VERSION, is_finished
from rejoinder.store.migration import defaults_of, for_hashing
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
    """Defaults are left out of the hash, so that a setting which a later release adds does not change it."""
    shaping = for_hashing(recipe).model_dump_json(exclude=_FREE_SETTINGS, exclude_defaults=True)
    return hashlib.sha256(f"{corpus_digest} {seed} {shaping}".encode()).hexdigest()


def recipe_of(record: RunRecord, name: str | Path, changes: Mapping[str, object], seed: int) -> Recipe | None:
    """Give the recipe with which a command goes on with the recorded run. None if it asks for another recipe or seed.

    A later release may change a built-in recipe or a default. A run that has begun keeps them as they were.
    """
    for built_in, defaults in (({}, {}), (record.built_in_recipes(), defaults_of(record.format_version))):
        with suppress(RejoinderError):  # the changes may suit only one of the two
            recipe = load_recipe(name, changes, built_in, defaults)
            if run_identity(recipe, record.corpus_digest, seed) == record.identity:
                return recipe
    return None


def difference(earlier: RunRecord, now: RunRecord) -> str | None:
    """Say why they are different runs, if they are."""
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
    """Whether a run of formats 1 to 3 learned none of the text that today's scrubbing hides in `learned`.

    Such a run has no digest of its learned text, so this goes by its lexicon and its tokenizer.
    """
    if corpus.digest() == learned.digest():
        return True
    if any(f"{PERSONAL}]" in turn.text for dialogue in learned.train for turn in dialogue.turns):
        return False  # such runs learned personal facts like any text
    hidden = _words(corpus) - _words(learned)
    if record.format_version >= files.SINCE_VERSION[files.LEXICON] and is_finished(folder, record.name):
        with files.reading(folder / files.LEXICON) as path:
            if hidden.intersection(Lexicon.model_validate_json(path.read_bytes()).words):
                return False
    path = folder / files.RUN_FOLDER / files.TOKENIZER
    if not path.exists():
        return True
    with files.reading(path):
        tokenizer = Tokenizer.from_file(str(path))
    tokens = {word for token in range(tokenizer.get_vocab_size()) for word in units(tokenizer.decode([token]))}
    # A hidden word is a token by chance if it is a piece of some other word, or of a placeholder.
    texts = (turn.text.casefold() for dialogue in learned.train for turn in dialogue.turns)
    pieces = " ".join({piece for text in texts for piece in text.split()})
    return all(token in pieces for token in tokens & hidden if len(token) > 1)


def _words(corpus: Corpus) -> set[str]:
    return {word for dialogue in corpus.train for turn in dialogue.turns for word in units(turn.text)}
