"""Fitting the lengths of a network's context and replies to a log, so that long mail is read and learned whole."""

import math
from collections.abc import Sequence

import numpy as np

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.recipes.loading import changed
from rejoinder.recipes.settings import Recipe

_BYTES_PER_TOKEN = 4
_STEP = 32  # tokens
_MOST_CONVERSATIONS = 2000
_CONTEXT_TURNS = 6
# For each limit: the share of the log that it is to hold, and the most that it may become.
_LIMITS = {"context_tokens": (0.9, 512), "reply_tokens": (0.98, 384)}


def with_fitted_limits(recipe: Recipe, dialogues: Sequence[Dialogue]) -> Recipe:
    """A limit is only ever raised, and one that the recipe or a setting names is left alone."""
    lengths: dict[str, list[int]] = {name: [] for name in _LIMITS}
    for dialogue in dialogues[:: math.ceil(len(dialogues) / _MOST_CONVERSATIONS)]:
        sizes = [len(turn.text.encode()) for turn in dialogue.turns]
        for index in dialogue.reply_indices():
            lengths["context_tokens"].append(sum(sizes[max(index - _CONTEXT_TURNS, 0) : index]))
            lengths["reply_tokens"].append(sizes[index])
    changes = {}
    for name, (share, most) in _LIMITS.items():
        if name not in recipe.backbone.model_fields_set:
            needed = _STEP * math.ceil(np.quantile(lengths[name], share) / _BYTES_PER_TOKEN / _STEP)
            changes[f"backbone.{name}"] = max(min(needed, most), getattr(recipe.backbone, name))
    return changed(recipe, changes)
