"""Word vectors, from a GloVe or word2vec file or from a model's input embeddings."""

import gzip
import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np

from rejoinder.errors import RejoinderError
from rejoinder.extras import needing_extra

DEFAULT_VECTORS = "sentence-transformers/all-MiniLM-L6-v2"
_FILE_SUFFIXES = {".txt", ".vec", ".bin", ".gz"}
_LONGEST_LINE = 2**20


@dataclass(frozen=True)
class Vectors:
    name: str
    size: int
    of: dict[str, np.ndarray]


def load_vectors(source: str, wanted: Collection[str]) -> Vectors:
    """Only the wanted words are kept."""
    path = Path(source)
    if path.is_file() or (path.suffix.lower() in _FILE_SUFFIXES and not path.is_dir()):
        return _from_file(path, {word.encode(errors="replace"): word for word in wanted})
    with needing_extra("Reading a model's word vectors"):
        from transformers import AutoModel

        from rejoinder.store.hub import load_pretrained

    advice = "Word vectors can also come from a GloVe or word2vec file: see --vectors."
    network, tokenizer = load_pretrained(AutoModel, source, "model for word vectors", advice)
    table, words = network.get_input_embeddings().weight.detach().double().numpy(), sorted(wanted)
    spellings = tokenizer([f" {word}" for word in words], add_special_tokens=False)["input_ids"]
    found = {word: table[pieces].mean(0) for word, pieces in zip(words, spellings, strict=True) if pieces}
    return Vectors(path.name if path.is_dir() else source, table.shape[1], found)


def _from_file(path: Path, wanted: dict[bytes, str]) -> Vectors:
    found: dict[str, np.ndarray] = {}
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            first = file.readline(_LONGEST_LINE).removeprefix(b"\xef\xbb\xbf")
            has_header = len(fields := first.split()) == 2 and all(field.isdigit() for field in fields)
            size = int(fields[1]) if has_header else len(fields) - 1
            binary = has_header and ".bin" in path.suffixes
            lines = iter(lambda: file.readline(_LONGEST_LINE), b"")
            entries = (
                _binary_entries(file, size) if binary else _text_entries(chain([first] * (not has_header), lines), size)
            )
            for word, values in entries:
                if word in wanted and wanted[word] not in found:
                    vector = np.frombuffer(values, "<f4") if binary else np.array(values.split(), dtype=float)
                    found[wanted[word]] = np.asarray_chkfinite(vector, float).reshape(size)
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error):
        raise RejoinderError(f"{path}: not a whole GloVe or word2vec file. A binary one must be named .bin.") from None
    if not found:
        raise RejoinderError(f"{path} has a vector for none of the words here. Is it a GloVe or word2vec file?")
    return Vectors(path.name, size, found)


def _text_entries(lines: Iterator[bytes], size: int) -> Iterator[tuple[bytes, bytes]]:
    for line in lines:
        # A few of GloVe's words have spaces in them, and so more fields.
        if len(fields := line.split(maxsplit=1)) == 2 and fields[1].rstrip().count(b" ") < size:
            yield fields[0], fields[1]


def _binary_entries(file: IO[bytes] | gzip.GzipFile, size: int) -> Iterator[tuple[bytes, bytes]]:
    while word := b"".join(iter(lambda: file.read(1).replace(b" ", b""), b"")).strip():
        yield word, file.read(4 * size)


# Likeness of two texts by their words' vectors, each given as [words, size].


def cosine(first: np.ndarray, second: np.ndarray) -> float:
    """Not a number where either is zero."""
    lengths = np.linalg.norm(first) * np.linalg.norm(second)
    return float(first @ second / lengths) if lengths else np.nan


def extrema(vectors: np.ndarray) -> np.ndarray:
    """For each dimension the value of largest magnitude, the earliest on a tie."""
    return vectors[np.abs(vectors).argmax(0), np.arange(vectors.shape[1])]


def greedy(first: np.ndarray, second: np.ndarray, floor: float = -1.0) -> tuple[float, float]:
    """In each direction, the mean over words of the best cosine with a word of the other text."""
    ours, theirs = (v / np.linalg.norm(v, axis=1, keepdims=True).clip(min=1e-12) for v in (first, second))
    cosines = (ours @ theirs.T).clip(min=floor)
    return float(cosines.max(1).mean()), float(cosines.max(0).mean())
