"""The names in a model folder, and replacing a file so that a crash leaves the old one or the new one."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zlib import crc32

from rejoinder.errors import RejoinderError

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
TOKENIZER = "tokenizer.json"
LEXICON = "lexicon.json"
MEMORY = "memory.safetensors"
MEMORY_TEXT = "memory.json"
CARD = "README.md"
# Formats 1 to 4 have these three in place of a memory.
STOCK = "replies.json"
PHRASES = "phrases.json"
PRECEDENTS = "precedents.safetensors"
MODEL_FILES = (WEIGHTS, TOKENIZER, LEXICON, MEMORY, MEMORY_TEXT, STOCK, PHRASES, PRECEDENTS, CARD, CONFIG)
SINCE_VERSION = {LEXICON: 2, PRECEDENTS: 3, MEMORY: 5}  # the format that introduced each
UNCHECKED_FILES = (STOCK, CARD, CONFIG)  # these may be edited by hand
FORGOTTEN = "forgotten.json"
SAVING = ".saving"  # a folder with a model that is being written
READY = ".ready"  # a folder with the files of the model that have yet to move up into their places

RUN_FOLDER = "training"  # what resuming needs; a model answers without it
RUN_RECORD = "run.json"
CHECKPOINT = "checkpoint.safetensors"
LOG = "log.jsonl"
FINGERPRINTS = "fingerprints.bin"
STAGES = "stages"  # a folder for what some recipes train first
NEXT = ".next"  # a folder for a run that replaces this one only once it has finished
RUN_FILES = (CHECKPOINT, TOKENIZER, LOG, FINGERPRINTS, RUN_RECORD, STAGES)


def draft_of(path: Path) -> Path:
    """Give the name under which a file is written before it takes its place."""
    return path.with_name(f".{path.name}.partial")


def located(folder: Path, name: str) -> Path:
    """Find a file of the folder's model, which may not have moved up into its place yet."""
    waiting = folder / READY / name
    return waiting if waiting.exists() else folder / name


def remove(path: Path) -> None:
    """Remove a file or a folder, if it is there, and any draft of it."""
    draft_of(path).unlink(missing_ok=True)
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def checksum(path: Path) -> int:
    """This is CRC-32, which finds damage and mix-ups several times as fast as a cryptographic hash."""
    total = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            total = crc32(block, total)
    return total


def flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Write to the yielded path; it takes the place of `path` only if the block succeeds."""
    draft = draft_of(path)
    try:
        yield draft
        flush(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def reading(path: Path, advice: str = "") -> Iterator[Path]:
    """Report the file as missing, or as damaged if the block fails."""
    if not path.is_file():
        raise RejoinderError(f"{path} is missing.")
    with wrap_load_errors(str(path), advice):
        yield path


@contextmanager
def wrap_load_errors(culprit: str, advice: str = "") -> Iterator[None]:
    """Report any failure as damage to `culprit`. The parsing libraries raise anything down to a bare Exception."""
    try:
        yield
    except (RejoinderError, MemoryError):
        raise
    except Exception as error:
        raise RejoinderError(f"{culprit} is damaged: {one_line(error, 200)}. {advice}".strip()) from error


def one_line(error: BaseException, max_length: int) -> str:
    """Shorten another library's error, to be quoted in a message of ours."""
    return " ".join(str(error).split())[:max_length]
