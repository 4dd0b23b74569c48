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
from rejoinder.experiments.judge_training import JudgeSettings
from rejoinder.recipes.loading import describe, load_recipe
from rejoinder.store.migration import for_hashing

PAPERS = ("sun", "dai")
SCALES = ("laptop", "gpu", "paper")
FIGURES = {"sun": ["theory", "distances"], "dai": ["negatives"]}

_PRETRAINED_SUFFIX = "-pretrained"
_PLANS_FOLDER = Path(__file__).parent / "plans"
_NOT_SHAPING_WEIGHTS: dict[str, bool | set[str]] = {"reply": True, "training": {"checkpoint_seconds"}}

Settings = dict[str, Any]


class _TomlTable(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Effort(_TomlTable):
    """How much is measured of each run."""

    contexts: int = Field(ge=2)
    likelihood_replies: int = Field(ge=2)
    draws: int = Field(ge=1)


class Scale(_TomlTable):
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


class Entry(_TomlTable):
    """A system in a paper's file."""

    name: str
    recipe: str = ""  # the name, if not given
    run_of: str = ""  # another entry, whose model this one only decodes in another way
    settings: Settings = {}
    reply: Settings = {}  # under both protocols
    paper_reply: Settings = {}  # under the paper's only
    seeded: bool = False  # whether it is run with all the scale's seeds
    pretrained: Literal["no", "also", "only"] = "no"  # whether it gets a row that starts from real weights
    published: dict[str, list[float]] = {}  # by corpus, in the order of the protocol's columns


class Paper(_TomlTable):
    """A paper's file, which holds what is the same at every scale."""

    title: str
    columns: list[str]  # of the published figures
    settings: Settings = {}
    tables: dict[str, list[str]]
    comparisons: list[tuple[str, str]]  # a method and its baseline
    entries: list[Entry]
    people: dict[str, dict[str, float]] = {}  # published ratings of the true replies


@dataclass(frozen=True)
class PlannedRow:
    """An entry at a scale, which makes one row of the tables."""

    entry: Entry
    name: str
    trained_as: str  # the name of the row whose models it uses
    recipe: str
    settings: Settings
    seeds: int
    effort: Effort

    @property
    def has_own_model(self) -> bool:
        return self.trained_as == self.name

    @property
    def training_key(self) -> str:
        """This changes with any setting that shapes this row's weights, also one in the recipe's own file."""
        recipe = for_hashing(load_recipe(self.recipe, self.settings))
        return key_of(recipe.model_dump_json(exclude=_NOT_SHAPING_WEIGHTS, exclude_defaults=True))

    @property
    def output_key(self) -> str:
        """This changes with anything that shapes the row's stored answers."""
        recipe = for_hashing(load_recipe(self.recipe, self.settings | self.entry.reply))
        reply = recipe.reply.model_dump(exclude_defaults=True)
        return key_of(self.training_key, reply, self.entry.paper_reply, self.effort.model_dump())

    @property
    def reply(self) -> Settings:
        """Every setting of answering, so that a change of one needs no new model."""
        recipe = load_recipe(self.recipe, self.settings | self.entry.reply)
        return {f"reply.{name}": value for name, value in recipe.reply}

    @property
    def runs(self) -> list["PlannedRun"]:
        return [PlannedRun(self, seed) for seed in range(self.seeds)]


@dataclass(frozen=True)
class PlannedRun:
    row: PlannedRow
    seed: int

    @property
    def name(self) -> str:
        return f"{self.row.name}-seed{self.seed}"

    def model_folder(self, folder: Path) -> Path:
        return folder / "models" / f"{self.row.trained_as}-seed{self.seed}-{self.row.training_key}"


def key_of(*parts: object) -> str:
    """Stored work carries the key of what it was made from, so that after a change it is not taken for done."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:10]


def load_paper(name: str) -> Paper:
    if name not in PAPERS:
        raise RejoinderError(f"There is no paper {name!r}. Choose from {', '.join(PAPERS)}.")
    return Paper.model_validate(tomllib.loads((_PLANS_FOLDER / f"{name}.toml").read_text("utf-8")))


def load_scale(name: str, corpus: str) -> Scale:
    source_of(corpus)
    if name not in SCALES and not name.endswith(".toml"):
        raise RejoinderError(f"There is no scale {name!r}. Choose from {', '.join(SCALES)}, or give a .toml file.")
    path = _PLANS_FOLDER / f"{name}.toml" if name in SCALES else Path(name)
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
    """Tables are merged entry by entry, and any other value from `above` wins."""
    merged = dict(below)
    for key, value in above.items():
        if isinstance(value, dict) and isinstance(below.get(key), dict):
            merged[key] = _overlaid(below[key], value)
        else:
            merged[key] = value
    return merged


def _check_names(name: str, scale: Scale) -> None:
    """A misspelt name would otherwise show only after hours, as a row that is missing or has the wrong settings."""
    known = {}
    for paper in PAPERS:
        entries = [entry.name for entry in load_paper(paper).entries]
        known[paper] = entries + [entry + _PRETRAINED_SUFFIX for entry in entries]
    unknown = [paper for paper in (*scale.rows, *scale.papers) if paper not in PAPERS]
    unknown += [row for row in scale.recipes if not any(row in names for names in known.values())]
    for paper in PAPERS:
        unknown += [row for row in scale.rows.get(paper, []) if row not in (*known[paper], *FIGURES[paper])]
    if unknown:
        raise RejoinderError(f"{name}: there is no paper, recipe or row {unknown[0]!r} where it is named.")


def scratch_settings(paper_name: str, paper: Paper, scale: Scale) -> Settings:
    """The settings that all of a paper's rows share if they start from nothing."""
    return scale.settings | paper.settings | scale.papers.get(paper_name, {})


def plan_rows(paper_name: str, paper: Paper, scale: Scale) -> list[PlannedRow]:
    """The rows that the scale includes, with the pretrained ones last."""
    rows: dict[str, PlannedRow] = {}
    pretrained_rows = []
    for entry in paper.entries:
        if entry.run_of:
            rows[entry.name] = replace(rows[entry.run_of], entry=entry, name=entry.name)
            continue
        if scale.pretrained is None or entry.pretrained != "only":
            rows[entry.name] = _scratch_row(entry, scratch_settings(paper_name, paper, scale), scale)
        if scale.pretrained is not None and entry.pretrained != "no":
            pretrained_rows.append(_pretrained_row(entry, scale.pretrained | paper.settings, scale))
    return [row for row in (*rows.values(), *pretrained_rows) if scale.includes(paper_name, row.name)]


def _scratch_row(entry: Entry, shared: Settings, scale: Scale) -> PlannedRow:
    recipe = entry.recipe or entry.name
    settings = shared | scale.recipes.get(recipe, {}) | entry.settings
    if entry.name != recipe:
        settings |= scale.recipes.get(entry.name, {})
    return PlannedRow(
        entry=entry,
        name=entry.name,
        trained_as=entry.name,
        recipe=recipe,
        settings=settings,
        seeds=scale.seeds if entry.seeded else 1,
        effort=scale.effort,
    )


def _pretrained_row(entry: Entry, shared: Settings, scale: Scale) -> PlannedRow:
    name = entry.name + _PRETRAINED_SUFFIX
    return PlannedRow(
        entry=entry,
        name=name,
        trained_as=name,
        recipe=entry.recipe or entry.name,
        settings=shared | entry.settings | scale.recipes.get(name, {}),
        seeds=1,
        effort=scale.pretrained_effort or scale.effort,
    )


def select_runs(rows: list[PlannedRow], only: list[str], others: list[str]) -> list[PlannedRun]:
    """The runs in the order in which `only` names them, as rows or singly. It may also name the `others`."""
    all_runs = [run for row in rows for run in row.runs]
    if not only:
        return sorted(all_runs, key=lambda run: run.seed)  # whole tables come first
    runs_by_name = {row.name: row.runs for row in rows} | {run.name: [run] for run in all_runs}
    selected = []
    for name in only:
        if name in runs_by_name:
            selected += runs_by_name[name]
        elif name not in others:
            known = ", ".join([*(row.name for row in rows), *others])
            raise RejoinderError(f"--only: there is no {name!r}. Choose from {known}, or one run as ROW-seed0.")
    return selected
