"""Saving and loading a model. Nothing here unpickles, runs stored code or touches the network."""

import shutil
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
from rejoinder.store.files import reading
from rejoinder.store.run_record import read_run_record
from rejoinder.store.weights import WeightsFile

if TYPE_CHECKING:
    from rejoinder.model.base import System


# Refusing a model folder whose files are damaged, or come from different models.

_LARGEST_WEIGHT = 1e6  # far above any trained one. Four random bytes exceed it two times in five


def check_files(folder: Path, config: ModelConfig) -> None:
    if config.checksums:
        for name in (name for name in config.files if name not in files.UNCHECKED_FILES):
            with files.reading(files.located(folder, name)) as path:
                if files.checksum(path) != config.checksums.get(name):
                    raise _refusal(path, f"its checksum is not the one in {files.CONFIG}")
    else:
        _check_tokenizer(folder, config)
        _check_weights(folder / files.WEIGHTS)


def _check_tokenizer(folder: Path, config: ModelConfig) -> None:
    """Without a checksum, it is compared with the network's size and with the run's own copy."""
    path, copy = folder / files.TOKENIZER, folder / files.RUN_FOLDER / files.TOKENIZER
    vocabulary = _vocabulary(path)
    rows = config.architecture.get("vocab_size", len(vocabulary))
    has_spare_rows = len(vocabulary) < rows and not config.recipe.backbone.base  # only a base may be padded
    if len(vocabulary) > rows or has_spare_rows or len(vocabulary) < rows / 2:
        raise _refusal(path, f"it has {len(vocabulary):,} tokens, and the weights are for {rows:,}")
    record = read_run_record(folder)
    if record and record.name == config.run and copy.is_file() and _vocabulary(copy) != vocabulary:
        raise _refusal(path, f"it differs from {copy}, with which the model was trained")


def _vocabulary(path: Path) -> dict[str, int]:
    with files.reading(path):
        return Tokenizer.from_file(str(path)).get_vocab()


def _check_weights(path: Path) -> None:
    weights = WeightsFile(path)
    for name in sorted(weights.names):
        if not np.all(np.abs(weights(name)) < _LARGEST_WEIGHT):
            raise _refusal(path, f"{name} holds numbers that no training gives")


def _refusal(path: Path, sign: str) -> RejoinderError:
    return RejoinderError(f"{path} is damaged or belongs to another model: {sign}. Restore it from a good copy.")


# Putting a new model in place of a folder's old one, so that at every moment the folder holds one of them whole.
#
# The new one is written to a folder of its own. Renaming that to `files.READY` is the single step that makes it the
# model: from then on, readers look there first for each file. Moving the files up only tidies, and is redone after a
# crash.

_ARRIVING = "arriving"  # what a new run folder is renamed to, once the old run's files are gone


def swap_in(staged: Path, folder: Path) -> None:
    """If `staged` has a run folder, that replaces the old one too."""
    staged.replace(folder / files.READY)
    finish_swap(folder)


def finish_swap(folder: Path) -> None:
    ready, run_folder = folder / files.READY, folder / files.RUN_FOLDER
    if not ready.is_dir():
        return
    if (ready / files.RUN_FOLDER).exists():
        for name in files.RUN_FILES:
            files.remove(run_folder / name)
        (ready / files.RUN_FOLDER).replace(ready / _ARRIVING)
    _move(files.RUN_FILES, ready / _ARRIVING, run_folder)
    files.remove(folder / files.SAVING)  # of a run that was killed
    wanted = read_config(folder).files
    for name in files.MODEL_FILES:
        files.remove(files.draft_of(folder / name) if name in wanted else folder / name)
    _move(files.MODEL_FILES, ready, folder)
    shutil.rmtree(ready)


def _move(names: tuple[str, ...], source: Path, target: Path) -> None:
    for name in names:
        if (source / name).exists():
            (source / name).replace(target / name)


_Part = TypeVar("_Part")
_TOPICS = "topics."  # what their arrays' names begin with, among the memory's


def _no_weight(name: str) -> np.ndarray:
    raise RejoinderError("This model has no network: it is the memory alone, as the recipe `instant` makes it.")


@dataclass(frozen=True)
class Model:
    config: ModelConfig
    tokenizer: TurnTokenizer
    lexicon: Lexicon
    weight: Callable[[str], np.ndarray] = _no_weight  # by its name in the system
    memory: Memory | None = None
    topics: Mapping[str, np.ndarray] = field(default_factory=dict)  # empty if no sentence encoder was at hand
    cache: Path | None = None  # where the fast engine may keep what it prepares from these weights
    # In place of a memory, up to format 4:
    stock: dict[str, int] = field(default_factory=dict)  # recurring replies, and how many customers were sent each
    phrasebook: Phrasebook = field(default_factory=Phrasebook)
    precedents: Precedents = field(default_factory=Precedents)

    def context(self, turns: Sequence[Turn]) -> list[int]:
        """The tokens that the network reads for some scrubbed turns."""
        limits = self.config.recipe.backbone
        return self.tokenizer.context(turns, limits.context_tokens, limits.context_turns)

    @cached_property
    def system(self) -> "System":
        """Built on first use, since torch takes seconds to import and the fast engine does without."""
        from rejoinder.store.network import restore_system

        return restore_system(self.config, self.tokenizer, self.weight)


def save_model(model: Model, system: "System | None", folder: Path) -> None:
    """The folder's old model stays as it is until every file of the new one is written in full."""
    config = model.config.model_copy(update={"format_version": FORMAT_VERSION})
    staged = folder / files.SAVING
    drafts = {name: staged / name for name in config.files}
    texts = {
        files.TOKENIZER: model.tokenizer.tokenizer.to_str(),
        files.LEXICON: model.lexicon.model_dump_json(),
        files.CARD: model_card(config),
    }
    try:
        finish_swap(folder)
        files.remove(staged)
        staged.mkdir()
        if model.memory:
            texts[files.MEMORY_TEXT], arrays = model.memory.stored()
            drafts[files.MEMORY].write_bytes(save(arrays | {_TOPICS + key: each for key, each in model.topics.items()}))
        for name, text in texts.items():
            drafts[name].write_text(text, encoding="utf-8")
        if system:
            from rejoinder.store.network import save_weights

            save_weights(system, drafts[files.WEIGHTS])
            drafts[files.WEIGHTS].chmod(drafts[files.CARD].stat().st_mode)  # safetensors ignores the umask
        config.checksums = {name: files.checksum(drafts[name]) for name in drafts if name not in files.UNCHECKED_FILES}
        drafts[files.CONFIG].write_text(config.model_dump_json(indent=2), encoding="utf-8")
        for draft in drafts.values():
            files.flush(draft)
    except (OSError, SafetensorError) as error:
        files.remove(staged)
        raise RejoinderError(f"The model could not be written to {folder}: {error}") from error
    swap_in(staged, folder)


def load_model(folder: Path) -> Model:
    """If a run replaces the model meanwhile, it is read again."""
    while True:
        before = _places_of_files(folder)
        try:
            model = _read_model(folder)
        except RejoinderError:
            if _places_of_files(folder) == before:
                raise
        else:
            if _places_of_files(folder) == before:
                return model


def _places_of_files(folder: Path) -> list[tuple[Path, int]]:
    found = []
    for path in (each / name for name in files.MODEL_FILES for each in (folder / files.READY, folder)):
        with suppress(OSError):
            found.append((path, path.stat().st_ino))
    return found


def _read_model(folder: Path) -> Model:
    config = read_config(folder)
    check_files(folder, config)

    def read(name: str, parse: Callable[[Path], _Part], otherwise: _Part) -> _Part:
        if name not in config.files:
            return otherwise
        with reading(files.located(folder, name)) as path:
            return parse(path)

    with reading(files.located(folder, files.TOKENIZER)) as path:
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
