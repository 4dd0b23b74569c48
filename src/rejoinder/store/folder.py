"""Saving and loading a model. Nothing here unpickles, runs stored code or touches the network."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from pydantic import TypeAdapter
from safetensors import SafetensorError
from safetensors.numpy import load_file, save
from tokenizers import Tokenizer

from rejoinder.dialogues.dialogue import Turn
from rejoinder.dialogues.tokenizer import TurnTokenizer
from rejoinder.errors import RejoinderError
from rejoinder.privacy.lexicon import Lexicon
from rejoinder.retrieval.memory import Memory
from rejoinder.retrieval.precedents import Phrasebook, Precedents
from rejoinder.store import files
from rejoinder.store.card import model_card
from rejoinder.store.config import FORMAT_VERSION, ModelConfig, read_config
from rejoinder.store.integrity import check_files
from rejoinder.store.swap import finish_swap, swap_in
from rejoinder.store.weights import WeightsFile

if TYPE_CHECKING:
    from rejoinder.model.base import System

_Part = TypeVar("_Part")
_TOPICS = "topics."  # the prefix of the topics' arrays, which are stored among the memory's


def _no_weight(name: str) -> np.ndarray:
    raise RejoinderError("This model has no network: it is the memory alone, as the recipe `instant` makes it.")


@dataclass(frozen=True)
class Model:
    """All that a model folder holds."""

    config: ModelConfig
    tokenizer: TurnTokenizer
    lexicon: Lexicon
    weight: Callable[[str], np.ndarray] = _no_weight  # gives a weight by its name in the system
    memory: Memory | None = None
    topics: Mapping[str, np.ndarray] = field(default_factory=dict)  # empty if no sentence encoder was at hand
    cache: Path | None = None  # where the fast engine may keep what it prepares from these weights
    # Formats 1 to 4 have these three in place of a memory.
    stock: dict[str, int] = field(default_factory=dict)  # recurring replies, and how many customers were sent each
    phrasebook: Phrasebook = field(default_factory=Phrasebook)
    precedents: Precedents = field(default_factory=Precedents)

    def context(self, turns: Sequence[Turn]) -> list[int]:
        """Give the tokens that the network reads for some scrubbed turns."""
        limits = self.config.recipe.backbone
        return self.tokenizer.context(turns, limits.context_tokens, limits.context_turns)

    @cached_property
    def system(self) -> "System":
        """It is built on first use, since torch takes seconds to import and the fast engine does without."""
        from rejoinder.store.network import restore_system

        return restore_system(self.config, self.tokenizer, self.weight)


def save_model(model: Model, system: "System | None", folder: Path) -> None:
    """The folder's old model stays as it is until every file of the new one is written in full."""
    config = model.config.model_copy(update={"format_version": FORMAT_VERSION})
    staged = folder / files.SAVING
    try:
        finish_swap(folder)
        files.remove(staged)
        staged.mkdir()
        _write_parts(model, system, staged)
        checked = [name for name in config.files if name not in files.UNCHECKED_FILES]
        config.checksums = {name: files.checksum(staged / name) for name in checked}
        (staged / files.CONFIG).write_text(config.model_dump_json(indent=2), encoding="utf-8")
        for name in config.files:
            files.flush(staged / name)
    except (OSError, SafetensorError) as error:
        files.remove(staged)
        raise RejoinderError(f"The model could not be written to {folder}: {error}") from error
    swap_in(staged, folder)


def _write_parts(model: Model, system: "System | None", folder: Path) -> None:
    """Write every file but the config."""
    texts = {
        files.TOKENIZER: model.tokenizer.tokenizer.to_str(),
        files.LEXICON: model.lexicon.model_dump_json(),
        files.CARD: model_card(model.config),
    }
    if model.memory:
        texts[files.MEMORY_TEXT], arrays = model.memory.stored()
        topics = {_TOPICS + name: array for name, array in model.topics.items()}
        (folder / files.MEMORY).write_bytes(save(arrays | topics))
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")
    if system:
        from rejoinder.store.network import save_weights

        save_weights(system, folder / files.WEIGHTS)
        (folder / files.WEIGHTS).chmod((folder / files.CARD).stat().st_mode)  # safetensors ignores the umask


def load_model(folder: Path) -> Model:
    """If a run replaces the model meanwhile, it is read again."""
    while True:
        before = _inodes(folder)
        try:
            model = _read_model(folder)
        except RejoinderError:
            if _inodes(folder) == before:
                raise
        else:
            if _inodes(folder) == before:
                return model


def _inodes(folder: Path) -> dict[Path, int]:
    """Give the inode of each of the model's files. These change whenever a file is moved or replaced."""
    inodes = {}
    for name in files.MODEL_FILES:
        for path in (folder / files.READY / name, folder / name):
            with suppress(OSError):
                inodes[path] = path.stat().st_ino
    return inodes


def _read_model(folder: Path) -> Model:
    config = read_config(folder)
    check_files(folder, config)

    def read(name: str, parse: Callable[[Path], _Part], otherwise: _Part) -> _Part:
        if name not in config.files:
            return otherwise
        with files.reading(files.located(folder, name)) as path:
            return parse(path)

    with files.reading(files.located(folder, files.TOKENIZER)) as path:
        tokenizer = TurnTokenizer(Tokenizer.from_file(str(path)), config.marks)
    arrays: dict[str, np.ndarray] = read(files.MEMORY, load_file, {})
    return Model(
        config,
        tokenizer,
        lexicon=read(files.LEXICON, lambda path: Lexicon.model_validate_json(path.read_bytes()), Lexicon()),
        weight=WeightsFile(files.located(folder, files.WEIGHTS)) if config.recipe.has_network else _no_weight,
        memory=read(files.MEMORY_TEXT, lambda path: Memory.restore(path.read_bytes(), arrays), None),
        topics={name.removeprefix(_TOPICS): array for name, array in arrays.items() if name.startswith(_TOPICS)},
        stock=read(files.STOCK, lambda path: TypeAdapter(dict[str, int]).validate_json(path.read_bytes()), {}),
        phrasebook=read(files.PHRASES, lambda path: Phrasebook.model_validate_json(path.read_bytes()), Phrasebook()),
        precedents=read(files.PRECEDENTS, Precedents.load, Precedents()),
    )
