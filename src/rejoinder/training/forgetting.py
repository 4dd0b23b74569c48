"""`train --forget`: training anew without a customer, and keeping them out of all that follows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, filterfalse
from pathlib import Path

from rich.console import Console

from rejoinder.dialogues.corpus import Corpus
from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.errors import RejoinderError
from rejoinder.privacy.forgetting import Forgotten, without_forgotten
from rejoinder.recipes.loading import with_overrides
from rejoinder.recipes.settings import Recipe
from rejoinder.store.config import LOCAL_BASE, holds_model, read_config
from rejoinder.store.run_record import fingerprint, read_fingerprints, record_of_run

_MAX_TURNS = 100  # the longest conversation that is known again after it has gone on


def recipe_to_repeat(folder: Path, changes: Mapping[str, object]) -> Recipe | None:
    """Give the recipe of the folder's model, if it has a finished one."""
    if not holds_model(folder):
        return None
    config = read_config(folder)
    if config.is_provisional:
        return None
    recipe = with_overrides(config.recipe, changes)
    for key, base in recipe.backbone.model_dump(include={"base", "encoder_base"}).items():
        if base.startswith(LOCAL_BASE):
            raise RejoinderError(
                f"{folder} started from a folder called {base.removeprefix(LOCAL_BASE)!r}, which is needed to train "
                f"it anew. Give its path with --set backbone.{key}=DIR."
            )
    return recipe


def without_naming(forgotten: Forgotten, recipe: Recipe) -> Recipe:
    """Take forgotten customers off the lists of values to keep and words to block, which are stored with a model."""
    lists = {"privacy.keep": recipe.privacy.keep, "reply.blocked": recipe.reply.blocked}
    cleaned = {key: tuple(filterfalse(forgotten.is_named_in, entries)) for key, entries in lists.items()}
    if cleaned == lists:
        return recipe
    # The original backbone knows which of its limits were set, and so must not be fitted to the log.
    return with_overrides(recipe, cleaned).model_copy(update={"backbone": recipe.backbone})


def leave_out_forgotten(
    corpus: Corpus, forgotten: Forgotten, identifiers: Sequence[str], console: Console
) -> tuple[Corpus, Forgotten]:
    """Give the corpus without forgotten customers, and their list with those whom `identifiers` name added."""
    rest, forgotten = without_forgotten(corpus, forgotten, identifiers)
    if not rest.train:
        raise RejoinderError("Every conversation is a forgotten customer's, so there is nothing to train on.")
    count = len(corpus) - len(rest)
    if count:
        whose = "those to be forgotten" if identifiers else "customers who were forgotten earlier"
        console.print(f"Left out {count:,} conversation{'s' if count > 1 else ''} of {whose}, among {len(corpus):,}.")
    return rest, forgotten


def refuse_missing_logs(folder: Path, corpus: Corpus) -> None:
    """Forgetting trains anew, so whatever the folder's model learned from other logs would be lost."""
    if not holds_model(folder):
        return
    config = read_config(folder)
    learned = read_fingerprints(folder, config.run)
    absent = learned.difference(map(fingerprint, chain(corpus.train, corpus.valid)))
    if absent:  # a conversation may have gone on since
        absent.difference_update(fingerprint(part) for dialogue in corpus.train for part in _beginnings(dialogue))
    missing = max(len(absent), config.summary.conversations - len(corpus))
    if missing:
        record = record_of_run(folder, config.run)
        logs = ", ".join(map(str, record.all_data)) if record else "all its logs"
        raise RejoinderError(
            f"--forget trains anew, since nothing that learned from the customer can be kept. So it needs every log "
            f"that {folder} has learned, and {missing:,} of its conversations are not among those given. "
            f"Nothing was changed. Give {logs}, or add --overwrite to keep only what you gave."
        )


def _beginnings(dialogue: Dialogue) -> list[Dialogue]:
    return [replace(dialogue, turns=dialogue.turns[:count]) for count in range(2, min(len(dialogue.turns), _MAX_TURNS))]
