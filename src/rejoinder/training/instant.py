"""The model that is only a memory: all of the recipe `instant`, and what any run with a memory writes first."""

import math
import time
from collections.abc import Mapping

import numpy as np

from rejoinder.dialogues.corpus import Corpus
from rejoinder.dialogues.dialogue import reply_count
from rejoinder.dialogues.speakers import pseudonym
from rejoinder.dialogues.tokenizer import TurnTokenizer
from rejoinder.privacy.lexicon import Lexicon
from rejoinder.recipes.loading import INSTANT_RECIPE, load_recipe
from rejoinder.recipes.settings import Recipe
from rejoinder.retrieval.building import build_memory
from rejoinder.store.config import ModelConfig, TrainingSummary
from rejoinder.store.folder import Model
from rejoinder.suggest.familiarity import Topics
from rejoinder.suggest.sentence_encoder import sentence_encoder

_FOR_THE_TOKENIZER = 500  # conversations. It only counts tokens, for clients that ask


def instant_model(
    corpus: Corpus, lexicon: Lexicon, recipe: Recipe, run: str, began: float, earlier: Model | None = None
) -> Model:
    """From a scrubbed corpus, and all that `earlier` holds.

    If `recipe` has a network, this stands in until that is trained.
    """
    sample = corpus.train[:: math.ceil(len(corpus.train) / _FOR_THE_TOKENIZER)]
    texts = (turn.text for each in sample for turn in each.turns)
    tokenizer = earlier.tokenizer if earlier else TurnTokenizer.learn(texts, recipe.backbone.vocabulary)
    memory = build_memory(corpus.train, earlier.memory if earlier else None)
    summary = TrainingSummary(
        conversations=len(corpus.train), replies=reply_count(corpus.train), minutes=(time.monotonic() - began) / 60
    )
    config = ModelConfig(
        run=run,
        is_provisional=recipe.has_network,
        recipe=_without_network(recipe) if recipe.has_network else recipe,
        architecture={},
        marks=tokenizer.marks,
        repliers=tuple(map(pseudonym, corpus.repliers)),
        summary=summary,
    )
    return Model(config, tokenizer, lexicon, memory=memory, topics=_topics(corpus, recipe, earlier))


def _topics(corpus: Corpus, recipe: Recipe, earlier: Model | None) -> Mapping[str, np.ndarray]:
    if earlier and not earlier.topics:  # those of the new log alone would silence the old subjects
        return {}
    if not (encoder := sentence_encoder() if recipe.training.checked_replies else None):
        return earlier.topics if earlier else {}
    found = Topics.fit(corpus.train, corpus.valid, encoder)
    return (Topics.from_arrays(earlier.topics).including(found) if earlier else found).arrays()


def _without_network(recipe: Recipe) -> Recipe:
    """With the same privacy and guards."""
    guards = recipe.reply.model_dump(include={"slots", "polite", "blocked", "least_confidence"})
    changes = {f"reply.{key}": value for key, value in guards.items()}
    changes |= {f"privacy.{key}": value for key, value in recipe.privacy}
    return load_recipe(INSTANT_RECIPE, changes | {"training.checked_replies": recipe.training.checked_replies})
