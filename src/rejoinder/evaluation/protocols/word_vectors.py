"""Word vectors, from a GloVe or word2vec file or from a model's input embeddings, and their similarities."""

import gzip
import zlib
from codecs import BOM_UTF8
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np

from rejoinder.errors import RejoinderError
from rejoinder.extras import needing_extra

DEFAULT_VECTORS = "sentence-transformers/all-MiniLM-L6-v2"

_FILE_SUFFIXES = {".txt", ".vec", ".bin", ".gz"}
_MAX_LINE_BYTES = 2**20

_BinaryFile = IO[bytes] | gzip.GzipFile


@dataclass(frozen=True)
class Vectors:
    name: str
    size: int
    by_word: dict[str, np.ndarray]


def load_vectors(source: str, wanted: Collection[str]) -> Vectors:
    """Only the wanted words are kept."""
    path = Path(source)
    if path.is_file() or (path.suffix.lower() in _FILE_SUFFIXES and not path.is_dir()):
        return _from_file(path, wanted)
    return _from_model(source, wanted)


def _from_model(source: str, wanted: Collection[str]) -> Vectors:
    """A word's vector is the mean of its tokens' input embeddings."""
    with needing_extra("Reading a model's word vectors"):
        from transformers import AutoModel

        from rejoinder.store.hub import load_pretrained

    advice = "Word vectors can also come from a GloVe or word2vec file: see --vectors."
    network, tokenizer = load_pretrained(AutoModel, source, "model for word vectors", advice)
    embeddings = network.get_input_embeddings().weight.detach().double().numpy()
    words = sorted(wanted)
    token_ids = tokenizer([f" {word}" for word in words], add_special_tokens=False)["input_ids"]
    by_word = {word: embeddings[ids].mean(0) for word, ids in zip(words, token_ids, strict=True) if ids}
    name = Path(source).name if Path(source).is_dir() else source
    return Vectors(name, embeddings.shape[1], by_word)


def _from_file(path: Path, wanted: Collection[str]) -> Vectors:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            vectors = _read_vectors(file, path, wanted)
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error):
        raise RejoinderError(f"{path}: not a whole GloVe or word2vec file. A binary one must be named .bin.") from None
    if not vectors.by_word:
        raise RejoinderError(f"{path} has a vector for none of the words here. Is it a GloVe or word2vec file?")
    return vectors


def _read_vectors(file: _BinaryFile, path: Path, wanted: Collection[str]) -> Vectors:
    """A word2vec file begins with a line of two numbers, which GloVe's lack. A word's first vector wins."""
    first_line = file.readline(_MAX_LINE_BYTES).removeprefix(BOM_UTF8)
    fields = first_line.split()
    has_header = len(fields) == 2 and all(field.isdigit() for field in fields)
    size = int(fields[1]) if has_header else len(fields) - 1
    is_binary = has_header and ".bin" in path.suffixes
    if is_binary:
        entries = _binary_entries(file, size)
    else:
        further_lines = iter(lambda: file.readline(_MAX_LINE_BYTES), b"")
        entries = _text_entries(further_lines if has_header else chain([first_line], further_lines), size)

    word_of = {word.encode(errors="replace"): word for word in wanted}
    by_word = {}
    for encoded, values in entries:
        if encoded in word_of and word_of[encoded] not in by_word:
            vector = np.frombuffer(values, "<f4") if is_binary else np.array(values.split(), dtype=float)
            by_word[word_of[encoded]] = np.asarray_chkfinite(vector, float).reshape(size)
    return Vectors(path.name, size, by_word)


def _text_entries(lines: Iterable[bytes], size: int) -> Iterator[tuple[bytes, bytes]]:
    for line in lines:
        fields = line.split(maxsplit=1)
        # A few of GloVe's words have spaces in them, and so more fields.
        if len(fields) == 2 and fields[1].rstrip().count(b" ") < size:
            yield fields[0], fields[1]


def _binary_entries(file: _BinaryFile, size: int) -> Iterator[tuple[bytes, bytes]]:
    while word := _read_word(file):
        yield word, file.read(4 * size)


def _read_word(file: _BinaryFile) -> bytes:
    """The bytes up to the next space, or nothing at the end of the file."""
    word = bytearray()
    while (byte := file.read(1)) not in (b" ", b""):
        word += byte
    return bytes(word).strip()


def cosine(first: np.ndarray, second: np.ndarray) -> float:
    """The result is not a number where either vector is zero."""
    lengths = np.linalg.norm(first) * np.linalg.norm(second)
    return float(first @ second / lengths) if lengths else np.nan


def greedy_matching(first: np.ndarray, second: np.ndarray, min_cosine: float = -1.0) -> tuple[float, float]:
    """In each direction, the mean over words of the best cosine with a word of the other text.

    Each text is [words, size].
    """
    cosines = (_unit_rows(first) @ _unit_rows(second).T).clip(min=min_cosine)
    return float(cosines.max(1).mean()), float(cosines.max(0).mean())


def _unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
