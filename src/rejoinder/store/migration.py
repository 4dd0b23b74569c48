"""How what earlier releases stored is put into today's terms.

A setting that was added later needs nothing here, since its default changes nothing.
"""

import json
from pathlib import Path
from typing import Any

from rejoinder.recipes.loading import Tables, merge_tables
from rejoinder.recipes.settings import PrivacySettings, Recipe, ReplySettings

_SAFE_DEFAULTS_SINCE = 6  # the format version
_FORMER_DEFAULTS: Tables = {"privacy": {"scrub": False}, "reply": {"slots": False, "polite": False}}
_FORMER_RECIPES = Path(__file__).with_name("former_recipes.json")  # the built-in ones of format 5; never change it


class _FormerPrivacySettings(PrivacySettings):
    scrub: bool = _FORMER_DEFAULTS["privacy"]["scrub"]


class _FormerReplySettings(ReplySettings):
    slots: bool = _FORMER_DEFAULTS["reply"]["slots"]
    polite: bool = _FORMER_DEFAULTS["reply"]["polite"]


class _FormerRecipe(Recipe):
    privacy: _FormerPrivacySettings = _FormerPrivacySettings()
    reply: _FormerReplySettings = _FormerReplySettings()


def defaults_of(format_version: int) -> Tables:
    """Give the defaults of a format's releases, as far as they differ from today's."""
    return _FORMER_DEFAULTS if format_version < _SAFE_DEFAULTS_SINCE else {}


def migrate_config(stored: dict[str, Any]) -> dict[str, Any]:
    """Give each setting that the contents of a config.json lack the default that it had when they were written."""
    version = stored.get("format_version")
    if not isinstance(version, int) or not isinstance(stored.get("recipe"), dict):
        return stored  # validation will say what is wrong
    return stored | {"recipe": merge_tables(defaults_of(version), stored["recipe"])}


def former_recipes() -> dict[str, Tables]:
    """Give the built-in recipes for runs of formats 1 to 5, which did not record their own."""
    return json.loads(_FORMER_RECIPES.read_bytes())


def for_hashing(recipe: Recipe) -> Recipe:
    """Give the same settings under the first release's defaults.

    A dump of this with `exclude_defaults` is the same in every release, so a hash of it can be stored.
    """
    return _FormerRecipe.model_validate(recipe.model_dump())
