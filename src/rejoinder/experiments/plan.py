"""What to train for a paper at a scale: the rows of its tables, each with its runs."""

import hashlib
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from rejoinder.errors import RejoinderError
from rejoinder.evaluation.protocols.word_vectors import DEFAULT_VECTORS
from rejoinder.experiments.corpora import source_of
from rejoinder.experiments.train_judge import JudgeSettings
from rejoinder.recipes.loading import describe, load_recipe

PAPERS = ("sun", "dai")
SCALES = ("laptop", "gpu", "paper")
PRETRAINED = "-pretrained"
FIGURES = {"sun": ["theory", "distances"], "dai": ["negatives"]}
_FOLDER = Path(__file__).parent / "plans"
_NOT_SHAPING: dict[str, bool | set[str]] = {"reply": True, "training": {"checkpoint_seconds"}}

Settings = dict[str, Any]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Effort(_Table):
    """How much is measured of each run."""

    contexts: int = Field(ge=2)
    likelihood_replies: int = Field(ge=2)
    draws: int = Field(ge=1)


class Scale(_Table):
    """A scale's file may also have a table `corpora.NAME`, whose entries are laid over these for that corpus."""

    description: str
    seeds: int = Field(ge=1)  # for each paper's main comparison
    effort: Effort
    judged: int = Field(ge=2)  # contexts per row
    judge: JudgeSettings = JudgeSettings()
    vectors: str = DEFAULT_VECTORS  # unless others are given; empty leaves out the columns that need them
    distance_pairs: int = Field(ge=2)
    settings: Settings
    rows: dict[str, list[str]] = {}  # for a paper, the rows and figures to run, if not all
    papers: dict[str, Settings] = {}
    recipes: dict[str, Settings] = {}  # by a recipe's name or a row's
    pretrained: Settings | None = None  # if set, the runs above start from nothing, and these from real weights
    pretrained_effort: Effort | None = None

    def includes(self, paper: str, name: str) -> bool:
        return paper not in self.rows or name in self.rows[paper]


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
        """Changes with any setting that shapes this row's weights, also one in the recipe's own file."""
        recipe = load_recipe(self.recipe, self.settings)
        return key_of(recipe.model_dump_json(exclude=_NOT_SHAPING, exclude_defaults=True))

    @property
    def reply(self) -> Settings:
        """Every setting of answering, so that a change of one needs no new model."""
        recipe = load_recipe(self.recipe, self.settings | self.entry.reply)
        return {f"reply.{name}": value for name, value in recipe.reply}

    @property
    def runs(self) -> list["Run"]:
        return [Run(self, seed) for seed in range(self.seeds)]


@dataclass(frozen=True)
class Run:
    row: Row
    seed: int

    @property
    def name(self) -> str:
        return f"{self.row.name}-seed{self.seed}"

    def model_folder(self, folder: Path) -> Path:
        return folder / "models" / f"{self.row.run}-seed{self.seed}-{self.row.training_key}"


def key_of(*parts: object) -> str:
    """Stored work carries the key of what it was made from, so that after a change it is not taken for done."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:10]


def load_paper(name: str) -> Paper:
    if name not in PAPERS:
        raise RejoinderError(f"There is no paper {name!r}. Choose from {', '.join(PAPERS)}.")
    return Paper.model_validate(tomllib.loads((_FOLDER / f"{name}.toml").read_text("utf-8")))


def load_scale(name: str, corpus: str) -> Scale:
    source_of(corpus)
    if name not in SCALES and not name.endswith(".toml"):
        raise RejoinderError(f"There is no scale {name!r}. Choose from {', '.join(SCALES)}, or give a .toml file.")
    path = _FOLDER / f"{name}.toml" if name in SCALES else Path(name)
    try:
        tables = tomllib.loads(path.read_text("utf-8-sig"))
        corpora = TypeAdapter(dict[str, Settings]).validate_python(tables.pop("corpora", {}))
        for other in corpora:
            source_of(other)
        scale = Scale.model_validate(_overlaid(tables, corpora.get(corpus, {})))
    except ValidationError as error:
        raise RejoinderError(f"{name}: bad setting {describe(error)}.") from None
    except (OSError, ValueError) as error:
        raise RejoinderError(f"{name}: not a readable scale: {getattr(error, 'strerror', error)}.") from None
    _check_names(name, scale)
    return scale


def _overlaid(below: Settings, above: Settings) -> Settings:
    return below | {
        key: _overlaid(below[key], value) if isinstance(value, dict) and isinstance(below.get(key), dict) else value
        for key, value in above.items()
    }


def _check_names(name: str, scale: Scale) -> None:
    """A misspelt name would otherwise show only after hours, as a row that is missing or has the wrong settings."""
    known = {paper: [entry.name for entry in load_paper(paper).entries] for paper in PAPERS}
    known = {paper: [*names, *(each + PRETRAINED for each in names)] for paper, names in known.items()}
    unknown = [paper for paper in (*scale.rows, *scale.papers) if paper not in PAPERS]
    unknown += [row for row in scale.recipes if not any(row in names for names in known.values())]
    for paper in PAPERS:
        unknown += [row for row in scale.rows.get(paper, []) if row not in (*known[paper], *FIGURES[paper])]
    if unknown:
        raise RejoinderError(f"{name}: there is no paper, recipe or row {unknown[0]!r} where it is named.")


def scratch_settings(name: str, paper: Paper, scale: Scale) -> Settings:
    return scale.settings | paper.settings | scale.papers.get(name, {})


def plan_rows(name: str, paper: Paper, scale: Scale) -> list[Row]:
    rows: dict[str, Row] = {}
    later = []
    for entry in paper.entries:
        recipe = entry.recipe or entry.name
        if entry.run_of:
            rows[entry.name] = replace(rows[entry.run_of], entry=entry, name=entry.name)
            continue
        if scale.pretrained is None or entry.pretrained != "only":
            own = scale.recipes.get(recipe, {}) | entry.settings
            if entry.name != recipe:
                own |= scale.recipes.get(entry.name, {})
            settings = scratch_settings(name, paper, scale) | own
            seeds = scale.seeds if entry.seeded else 1
            rows[entry.name] = Row(entry, entry.name, entry.name, recipe, settings, seeds, scale.effort)
        if scale.pretrained is not None and entry.pretrained != "no":
            real, effort = entry.name + PRETRAINED, scale.pretrained_effort or scale.effort
            settings = scale.pretrained | paper.settings | entry.settings | scale.recipes.get(real, {})
            later.append(Row(entry, real, real, recipe, settings, 1, effort))
    return [row for row in (*rows.values(), *later) if scale.includes(name, row.name)]


def chosen(rows: list[Row], only: list[str], others: list[str]) -> list[Run]:
    """In the order in which `only` names them, as rows or as single runs. It may also name the `others`."""
    named = {row.name: row.runs for row in rows} | {run.name: [run] for row in rows for run in row.runs}
    if unknown := [name for name in only if name not in named and name not in others]:
        known = ", ".join([*(row.name for row in rows), *others])
        raise RejoinderError(f"--only: there is no {unknown[0]!r}. Choose from {known}, or one run as ROW-seed0.")
    if only:
        return [run for name in only for run in named.get(name, [])]
    return sorted((run for row in rows for run in row.runs), key=lambda run: run.seed)  # whole tables come first
