"""What to train for a paper at a scale: the rows of its tables, each with its runs."""

import hashlib
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rejoinder.errors import RejoinderError
from rejoinder.recipes.loading import describe, load_recipe
from rejoinder.training.judge import JudgeSettings

PAPERS = ("sun", "dai")
SCALES = ("laptop", "paper")
PRETRAINED = "-pretrained"
_FOLDER = Path(__file__).parent / "plans"

Settings = dict[str, Any]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Effort(_Table):
    """How much is measured of each run."""

    contexts: int = Field(ge=2)
    likelihood_replies: int = Field(ge=2)
    draws: int = Field(ge=1)


class Scale(_Table):
    description: str
    seeds: int = Field(ge=1)  # for each paper's main comparison
    effort: Effort
    judged: int = Field(ge=2)  # contexts per row
    judge: JudgeSettings = JudgeSettings()
    distance_pairs: int = Field(ge=2)
    settings: Settings
    papers: dict[str, Settings] = {}
    recipes: dict[str, Settings] = {}
    pretrained: Settings | None = None  # if set, the runs above start from nothing, and these from real weights
    pretrained_effort: Effort | None = None


class Entry(_Table):
    name: str
    recipe: str = ""  # the name, if not given
    run_of: str = ""  # another entry, whose model this one only decodes in another way
    settings: Settings = {}
    reply: Settings = {}  # under both protocols
    paper_reply: Settings = {}  # under the paper's only
    seeded: bool = False
    pretrained: Literal["no", "also", "only"] = "no"
    published: dict[str, list[float]] = {}  # by corpus, in the order of the protocol's columns


class Paper(_Table):
    title: str
    columns: list[str]  # of the published figures
    settings: Settings = {}
    tables: dict[str, list[str]]
    comparisons: list[tuple[str, str]]  # a method and its baseline
    entries: list[Entry]
    people: dict[str, dict[str, float]] = {}  # published ratings of the true replies


@dataclass(frozen=True)
class Row:
    entry: Entry
    name: str
    run: str  # the name of the row whose runs it uses
    recipe: str
    settings: Settings
    seeds: int
    effort: Effort

    @property
    def training_key(self) -> str:
        """Changes with any setting, also one in the recipe's own file."""
        return key_of(load_recipe(self.recipe, self.settings).model_dump_json(exclude_defaults=True))


def key_of(*parts: object) -> str:
    """Stored work carries the key of what it was made from, so that after a change it is not taken for done."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:10]


def load_paper(name: str) -> Paper:
    if name not in PAPERS:
        raise RejoinderError(f"There is no paper {name!r}. Choose from {', '.join(PAPERS)}.")
    return Paper.model_validate(tomllib.loads((_FOLDER / f"{name}.toml").read_text("utf-8")))


def load_scale(name: str) -> Scale:
    if name not in SCALES and not name.endswith(".toml"):
        raise RejoinderError(f"There is no scale {name!r}. Choose from {', '.join(SCALES)}, or give a .toml file.")
    path = _FOLDER / f"{name}.toml" if name in SCALES else Path(name)
    try:
        return Scale.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
    except ValidationError as error:
        raise RejoinderError(f"{name}: bad setting {describe(error)}.") from None
    except (OSError, ValueError) as error:
        raise RejoinderError(f"{name}: not a readable scale: {getattr(error, 'strerror', error)}.") from None


def plan_rows(name: str, paper: Paper, scale: Scale) -> list[Row]:
    rows: dict[str, Row] = {}
    later = []
    for entry in paper.entries:
        recipe = entry.recipe or entry.name
        if entry.run_of:
            rows[entry.name] = replace(rows[entry.run_of], entry=entry, name=entry.name)
            continue
        own = paper.settings | entry.settings
        if scale.pretrained is None or entry.pretrained != "only":
            settings = scale.settings | scale.papers.get(name, {}) | scale.recipes.get(recipe, {}) | own
            seeds = scale.seeds if entry.seeded else 1
            rows[entry.name] = Row(entry, entry.name, entry.name, recipe, settings, seeds, scale.effort)
        if scale.pretrained is not None and entry.pretrained != "no":
            real, effort = entry.name + PRETRAINED, scale.pretrained_effort or scale.effort
            settings = scale.pretrained | scale.recipes.get(real, {}) | own
            later.append(Row(entry, real, real, recipe, settings, 1, effort))
    return [*rows.values(), *later]


def chosen(rows: list[Row], only: list[str], others: list[str]) -> list[Row]:
    """`others` are the further things that `--only` may name."""
    known = [row.name for row in rows] + others
    if unknown := [name for name in only if name not in known]:
        raise RejoinderError(f"--only: there is no {unknown[0]!r}. Choose from {', '.join(known)}.")
    return [row for row in rows if not only or row.name in only]
