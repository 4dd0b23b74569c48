"""Saving and loading a model. Nothing here unpickles, runs stored code or touches the network."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import TypeAdapter
from safetensors import SafetensorError
from tokenizers import Tokenizer

from rejoinder.corpus.phrasebook import Phrasebook
from rejoinder.corpus.precedents import Precedents
from rejoinder.corpus.privacy.lexicon import Lexicon
from rejoinder.corpus.tokens import TurnTokenizer
from rejoinder.errors import RejoinderError
from rejoinder.store import files
from rejoinder.store.card import model_card
from rejoinder.store.config import FORMAT_VERSION, ModelConfig, read_config
from rejoinder.store.files import reading
from rejoinder.store.integrity import check_files
from rejoinder.store.weights import WeightsFile

if TYPE_CHECKING:
    from rejoinder.model.interface import System


@dataclass(frozen=True)
class Model:
    config: ModelConfig
    weight: Callable[[str], np.ndarray]  # by its name in the system
    tokenizer: TurnTokenizer
    stock: dict[str, int]  # recurring replies, and in how many conversations each was used
    phrasebook: Phrasebook
    lexicon: Lexicon
    precedents: Precedents
    cache: Path | None = None  # where the fast engine may keep what it prepares from these weights

    @cached_property
    def system(self) -> "System":
        """Built on first use, since torch takes seconds to import and the fast engine does without."""
        from rejoinder.store.network import restore_system

        return restore_system(self.config, self.tokenizer, self.weight)


def save_model(model: Model, system: "System", folder: Path) -> None:
    """Every file is written in full before any is replaced, and the folder has no config until all are in place."""
    import safetensors.torch

    drafts = {name: files.draft_of(folder / name) for name in files.MODEL_FILES}
    texts = {
        files.TOKENIZER: model.tokenizer.tokenizer.to_str(),
        files.STOCK: json.dumps(model.stock, ensure_ascii=False, indent=0),
        files.PHRASES: model.phrasebook.model_dump_json(),
        files.LEXICON: model.lexicon.model_dump_json(),
        files.CARD: model_card(model.config),
    }
    try:
        for name, text in texts.items():
            drafts[name].write_text(text, encoding="utf-8")
        drafts[files.PRECEDENTS].write_bytes(model.precedents.to_bytes())
        safetensors.torch.save_model(system, str(drafts[files.WEIGHTS]), metadata={"format": "pt"})
        checksums = {name: files.checksum(drafts[name]) for name in files.CHECKED_FILES}
        config = model.config.model_copy(update={"format_version": FORMAT_VERSION, "checksums": checksums})
        drafts[files.CONFIG].write_text(config.model_dump_json(indent=2), encoding="utf-8")
        drafts[files.WEIGHTS].chmod(drafts[files.CONFIG].stat().st_mode)  # safetensors ignores the umask
        for draft in drafts.values():
            files.flush(draft)
    except (OSError, SafetensorError) as error:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
        raise RejoinderError(f"The model could not be written to {folder}: {error}") from error
    (folder / files.CONFIG).unlink(missing_ok=True)
    for name, draft in drafts.items():
        draft.replace(folder / name)


def load_model(folder: Path) -> Model:
    config = read_config(folder)
    check_files(folder, config)
    with reading(folder / files.TOKENIZER) as path:
        tokenizer = TurnTokenizer(Tokenizer.from_file(str(path)), config.marks)
    with reading(folder / files.STOCK) as path:
        stock = TypeAdapter(dict[str, int]).validate_json(path.read_bytes())
    with reading(folder / files.PHRASES) as path:
        phrasebook = Phrasebook.model_validate_json(path.read_bytes())
    lexicon, precedents = Lexicon(), Precedents()
    if config.format_version >= files.SINCE_VERSION[files.PRECEDENTS]:
        with reading(folder / files.PRECEDENTS) as path:
            precedents = Precedents.load(path)
    if config.format_version >= files.SINCE_VERSION[files.LEXICON]:
        with reading(folder / files.LEXICON) as path:
            lexicon = Lexicon.model_validate_json(path.read_bytes())
    return Model(config, WeightsFile(folder / files.WEIGHTS), tokenizer, stock, phrasebook, lexicon, precedents)
