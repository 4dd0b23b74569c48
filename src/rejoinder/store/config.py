"""config.json: all that is needed to rebuild a model, and how its training went."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from rejoinder.dialogues.tokenizer import SpecialTokens
from rejoinder.errors import RejoinderError
from rejoinder.recipes.loading import describe
from rejoinder.recipes.settings import Recipe
from rejoinder.store import files
from rejoinder.store.migration import migrate_config

FORMAT_VERSION = 7
MODEL_TYPE = "rejoinder"
LOCAL_BASE = "local:"  # stands for the path of a base model that came from a folder

Ending = Literal["minutes", "steps", "epochs", "patience"]


class Comparison(BaseModel):
    """The match of the model's three suggestions and of lookup's, on replies of the validation split."""

    replies: int
    match: float
    lookup_match: float
    margin: float  # the 95% margin of error of their difference


class Calibration(BaseModel):
    """When to keep quiet, as found on the validation split."""

    unknown_rate: float  # the share of the words in familiar turns that the lexicon lacks
    most_strangeness: float  # the highest out-of-distribution score that is still answered
    # This line leads from the overlap that set choice expects to the one that it achieves.
    intercept: float = 0.0
    slope: float = 1.0


@dataclass(frozen=True)
class Diagnosis:
    """Whether a network uses its parts, on held-out replies. Gains, losses and the KL are in nats per reply.

    The figures of a part that the network lacks are None.
    """

    replies: int
    context_gain: float  # a reply's own context against another conversation's, with latents from the prior
    context_margin: float  # the 95% margin of error of that gain
    contrastive_loss: float | None = None
    chance_loss: float | None = None  # what guessing would give
    commonest_code_share: float | None = None
    code_gain: float | None = None  # a reply's own code against another reply's
    z_gain: float | None = None  # z from the reply's posterior against z from the prior
    kl: float | None = None
    active_units: int | None = None
    warnings: tuple[str, ...] = ()  # what is wrong, in plain words


class TrainingSummary(BaseModel):
    """How a run went. Its conversations and replies include those of the runs that it carried on from."""

    conversations: int
    replies: int
    minutes: float
    # These are about the network, if there is one.
    steps: int = 0
    epochs: float = 0.0
    validation_perplexity: float | None = None
    ended_by: Ending | None = None
    still_improving: bool = False
    comparison: Comparison | None = None
    diagnosis: Diagnosis | None = None


class Past(BaseModel):
    """The totals of the runs that a model was carried on from."""

    runs: int
    conversations: int
    replies: int
    steps: int


class ModelConfig(BaseModel):
    model_type: str = MODEL_TYPE
    format_version: int = FORMAT_VERSION
    run: str  # the name of the run that made it
    is_provisional: bool = False  # true while the memory stands in until that run has trained its network
    recipe: Recipe
    architecture: dict[str, Any]  # the backbone's transformers configuration, if it has one
    encoder_architecture: dict[str, Any] = {}  # the same for a slotted backbone's encoders
    marks: SpecialTokens
    repliers: tuple[str, ...]  # roles, or pseudonyms for names
    summary: TrainingSummary
    past: Past | None = None
    forgotten: int = 0  # how long the folder's list of forgotten customers was when it was trained
    calibration: Calibration | None = None
    revisions: dict[str, str] = {}  # the commit of each base model that came from the hub
    checksums: dict[str, int] = {}  # by file name; before version 4 there are none

    @property
    def files(self) -> list[str]:
        """The names of its folder's files. The config comes last, since it marks the folder as complete."""
        names = [files.TOKENIZER]
        if self.recipe.has_network:
            names.append(files.WEIGHTS)
        if self.format_version < files.SINCE_VERSION[files.MEMORY]:
            names += [files.STOCK, files.PHRASES]
            names += (name for name, since in files.SINCE_VERSION.items() if self.format_version >= since)
        else:
            names.append(files.LEXICON)
            if self.recipe.reply.memory:
                names += [files.MEMORY, files.MEMORY_TEXT]
        return [*names, files.CARD, files.CONFIG]


def holds_model(folder: Path) -> bool:
    """Whether the folder's config is ours, of whatever version."""
    try:
        _read_json(folder)
    except RejoinderError:
        return False
    return True


def is_finished(folder: Path, run: str) -> bool:
    """Whether the folder's model is the result of the run of this name."""
    if not holds_model(folder):
        return False
    config = read_config(folder)
    return config.run == run and not config.is_provisional


def read_config(folder: Path) -> ModelConfig:
    stored = _read_json(folder)
    version = stored.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise RejoinderError(
            f"{folder} has format version {version}, and this release reads up to {FORMAT_VERSION}. Upgrade Rejoinder."
        )
    try:
        return ModelConfig.model_validate(migrate_config(stored))
    except ValidationError as error:
        raise RejoinderError(f"{folder / files.CONFIG} is damaged: {describe(error)}.") from None


def stored_name(base: str) -> str:
    """Give the name of a base model in a config, which is never a path."""
    return LOCAL_BASE + Path(base).name if base and Path(base).is_dir() else base


def _read_json(folder: Path) -> dict[str, Any]:
    path = files.located(folder, files.CONFIG)
    if not folder.is_dir():
        raise RejoinderError(f"{folder}: no such model folder. `rejoinder train` makes one.")
    if not path.is_file():
        if (folder / files.RUN_FOLDER / files.RUN_RECORD).is_file():
            raise RejoinderError(f"{folder}: training has not finished. Repeat the `train` command to resume it.")
        raise RejoinderError(f"{folder} is not a Rejoinder model: it has no {files.CONFIG}.")
    try:
        stored = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise RejoinderError(f"{path} is damaged: {error}.") from None
    if not isinstance(stored, dict) or stored.get("model_type") != MODEL_TYPE:
        raise RejoinderError(f"{folder} is not a Rejoinder model: its {files.CONFIG} belongs to something else.")
    return stored
