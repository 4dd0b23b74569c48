"""The model that is only a memory: all of the recipe `instant`, and what any run with a memory writes first."""

import math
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
from rejoinder.training.clock import Clock

_TOKENIZER_SAMPLE = 500  # conversations. The tokenizer only counts tokens, for clients that ask


def instant_model(
    corpus: Corpus, lexicon: Lexicon, recipe: Recipe, run: str, clock: Clock, earlier: Model | None = None
) -> Model:
    """Make it from a scrubbed corpus, and all that `earlier` holds.

    If `recipe` has a network, this stands in until that is trained.
    """
    tokenizer = earlier.tokenizer if earlier else _learn_tokenizer(corpus, recipe.backbone.vocabulary)
    memory = build_memory(corpus.train, earlier.memory if earlier else None)
    summary = TrainingSummary(
        conversations=len(corpus.train), replies=reply_count(corpus.train), minutes=clock.seconds / 60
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


def _learn_tokenizer(corpus: Corpus, vocabulary: int) -> TurnTokenizer:
    sample = corpus.train[:: math.ceil(len(corpus.train) / _TOKENIZER_SAMPLE)]
    return TurnTokenizer.learn((turn.text for dialogue in sample for turn in dialogue.turns), vocabulary)


def _topics(corpus: Corpus, recipe: Recipe, earlier: Model | None) -> Mapping[str, np.ndarray]:
    if earlier and not earlier.topics:  # those of the new log alone would silence the old subjects
        return {}
    encoder = sentence_encoder() if recipe.training.checked_replies else None
    if not encoder:
        return earlier.topics if earlier else {}
    topics = Topics.fit(corpus.train, corpus.valid, encoder)
    if earlier:
        topics = Topics.from_arrays(earlier.topics).including(topics)
    return topics.arrays()


def _without_network(recipe: Recipe) -> Recipe:
    """Give the recipe `instant` with this one's privacy and guards."""
    guards = recipe.reply.model_dump(include={"slots", "polite", "blocked", "least_confidence"})
    changes = {f"reply.{key}": value for key, value in guards.items()}
    changes |= {f"privacy.{key}": value for key, value in recipe.privacy}
    return load_recipe(INSTANT_RECIPE, changes | {"training.checked_replies": recipe.training.checked_replies})
