"""Finding a recipe and changing its settings."""

import tomllib
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from rejoinder.errors import RejoinderError
from rejoinder.recipes.settings import Recipe

DEFAULT_RECIPE = "pretrained"
CHAT_RECIPE = "chat"  # the default for open chat
INSTANT_RECIPE = "instant"
_RATES = ("learning_rate", "matrix_learning_rate", "latent_learning_rate")
_FROM_NOTHING = "from_nothing"  # the table of settings that hold only without a base
_FOLDER = Path(__file__).parent

Tables = dict[str, Any]  # a recipe as its file gives it


def recipe_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


def load_recipe(
    name: str | Path,
    settings: Mapping[str, object] | None = None,
    built_in: Mapping[str, Tables] | None = None,
    defaults: Tables | None = None,
) -> Recipe:
    """Load a built-in recipe or a TOML file, with changes such as `{"latent.codes": 32}`.

    To load a recipe as an earlier release did, `built_in` takes the place of this release's recipes of the same names,
    and `defaults` that of its defaults.
    """
    settings = dict(settings or {})
    tables = merge_tables(defaults or {}, _resolved_tables(str(name), built_in or {}))
    tables["name"] = Path(name).stem
    from_nothing = tables.pop(_FROM_NOTHING, {})
    recipe = _validated(tables, settings)
    if recipe.backbone.base:
        return recipe
    return _validated(tables, from_nothing | settings)


def built_in_part(name: str | Path) -> dict[str, Tables]:
    """Give the built-in recipe that `name` is or extends, as this release has it, under its name."""
    parent = str(name) if str(name) in recipe_names() else _read_tables(str(name)).get("extends")
    return {parent: _resolved_tables(parent, {})} if parent else {}


def with_overrides(recipe: Recipe, settings: Mapping[str, object]) -> Recipe:
    return _validated(recipe.model_dump(), settings)


def with_scaled_rates(recipe: Recipe, factor: float) -> Recipe:
    """Multiply every learning rate, as for a later stage."""
    return with_overrides(recipe, {f"training.{rate}": factor * getattr(recipe.training, rate) for rate in _RATES})


def is_everyday(recipe: Recipe) -> bool:
    """This is false only for a paper's built-in recipe, whose replies stay raw. No setting makes a recipe raw."""
    if recipe.reply.polite or recipe.name not in recipe_names():
        return True
    return load_recipe(recipe.name).reply.polite


def merge_tables(lower: Tables, upper: Tables) -> Tables:
    """Lay the settings of `upper` over those of `lower`, section by section."""
    merged = dict(lower)
    for section, table in upper.items():
        merged[section] = lower.get(section, {}) | table if isinstance(table, dict) else table
    return merged


def describe(error: ValidationError) -> str:
    """Say in one line which settings are wrong, and why."""
    problems = []
    for problem in error.errors():
        place = ".".join(map(str, problem["loc"])) or "in the recipe"
        cause = "there is no such setting" if problem["type"] == "extra_forbidden" else problem["msg"]
        problems.append(f"{place}: {cause.removeprefix('Value error, ')}")
    return "; ".join(problems)


def _resolved_tables(name: str, built_in: Mapping[str, Tables]) -> Tables:
    """Give a file's settings, laid over those of the built-in recipe that it `extends`."""
    if name in built_in:
        return deepcopy(built_in[name])
    own = _read_tables(name)
    parent = own.pop("extends", None)
    if parent is None:
        return own
    if parent not in recipe_names():
        raise RejoinderError(f"{name}: `extends` must be one of {', '.join(recipe_names())}.")
    inherited = _resolved_tables(parent, built_in)
    if _FROM_NOTHING in inherited:  # a value that the file gives holds with a base and without
        given = {f"{section}.{key}" for section, table in own.items() if isinstance(table, dict) for key in table}
        inherited[_FROM_NOTHING] = {key: value for key, value in inherited[_FROM_NOTHING].items() if key not in given}
    return merge_tables(inherited, own)


def _read_tables(name: str) -> Tables:
    known = recipe_names()
    if name not in known and not name.endswith(".toml"):
        raise RejoinderError(f"There is no recipe {name!r}. Choose from {', '.join(known)}, or give a .toml file.")
    path = _FOLDER / f"{name}.toml" if name in known else Path(name)
    try:
        tables = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise RejoinderError(f"{name}: not a readable recipe: {getattr(error, 'strerror', error)}.") from None
    if not isinstance(tables.get(_FROM_NOTHING, {}), dict):
        raise RejoinderError(f"{name}: `{_FROM_NOTHING}` must be a table of settings.")
    return tables


def _validated(tables: Tables, settings: Mapping[str, object]) -> Recipe:
    tables = deepcopy(tables)
    for key, value in settings.items():
        section, _, field = key.partition(".")
        if not field or not isinstance(tables.setdefault(section, {}), dict):
            raise RejoinderError(f"Bad setting {key}: a setting is named SECTION.KEY, such as latent.codes.")
        tables[section][field] = value
    try:
        return Recipe.model_validate(tables)
    except ValidationError as error:
        raise RejoinderError(f"Bad setting {describe(error)}.") from None
