"""Saving and loading a model. Nothing here unpickles, runs stored code or touches the network."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from pydantic import TypeAdapter
from safetensors import SafetensorError
from tokenizers import Tokenizer
from transformers.initialization import no_init_weights

from rejoinder.corpus.phrasebook import Phrasebook
from rejoinder.corpus.privacy.lexicon import Lexicon
from rejoinder.corpus.tokens import TurnTokenizer
from rejoinder.errors import RejoinderError
from rejoinder.model.interface import System
from rejoinder.recipes.building import build_system
from rejoinder.recipes.networks import build_networks
from rejoinder.store import files
from rejoinder.store.card import model_card
from rejoinder.store.config import ModelConfig, read_config


@dataclass(frozen=True)
class Model:
    config: ModelConfig
    system: System
    tokenizer: TurnTokenizer
    stock: dict[str, int]  # recurring replies, and in how many conversations each was used
    phrasebook: Phrasebook
    lexicon: Lexicon


def save_model(model: Model, folder: Path) -> None:
    """Every file is written in full before any is replaced, and the folder has no config until all are in place."""
    drafts = {name: files.draft_of(folder / name) for name in files.MODEL_FILES}
    texts = {
        files.TOKENIZER: model.tokenizer.tokenizer.to_str(),
        files.STOCK: json.dumps(model.stock, ensure_ascii=False, indent=0),
        files.PHRASES: model.phrasebook.model_dump_json(),
        files.LEXICON: model.lexicon.model_dump_json(),
        files.CARD: model_card(model.config),
        files.CONFIG: model.config.model_dump_json(indent=2),
    }
    try:
        for name, text in texts.items():
            drafts[name].write_text(text, encoding="utf-8")
        safetensors.torch.save_model(model.system, str(drafts[files.WEIGHTS]), metadata={"format": "pt"})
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
    with reading(folder / files.TOKENIZER) as path:
        tokenizer = TurnTokenizer(Tokenizer.from_file(str(path)), config.marks)
    with reading(folder / files.STOCK) as path:
        stock = TypeAdapter(dict[str, int]).validate_json(path.read_bytes())
    with reading(folder / files.PHRASES) as path:
        phrasebook = Phrasebook.model_validate_json(path.read_bytes())
    lexicon = Lexicon()
    if config.format_version > 1:
        with reading(folder / files.LEXICON) as path:
            lexicon = Lexicon.model_validate_json(path.read_bytes())
    with reading(folder / files.CONFIG), no_init_weights():
        networks = build_networks(config.recipe.backbone.kind, config.architecture, config.encoder_architecture)
    if networks.main:
        networks.main.tie_weights()
    system = build_system(config.recipe, networks, tokenizer)
    with reading(folder / files.WEIGHTS) as path:
        safetensors.torch.load_model(system, path)
    system.to("cuda" if torch.cuda.is_available() else "cpu").eval()
    return Model(config, system, tokenizer, stock, phrasebook, lexicon)


@contextmanager
def reading(path: Path, advice: str = "") -> Iterator[Path]:
    """Blame any failure on this file. The libraries that parse it raise anything down to a bare Exception."""
    if not path.is_file():
        raise RejoinderError(f"{path} is missing.")
    try:
        yield path
    except Exception as error:
        raise RejoinderError(f"{path} is damaged: {' '.join(str(error).split())[:200]}. {advice}".strip()) from error
