"""Sentence embeddings, from all-MiniLM-L6-v2 in 8 bits on ONNX Runtime. It knows only English."""

import os
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from rejoinder.errors import RejoinderError
from rejoinder.store.revisions import REVISIONS
from rejoinder.text.placeholders import PLACEHOLDER

Encoder = Callable[[Sequence[str]], np.ndarray]  # a unit vector for each text

NAME = "Xenova/all-MiniLM-L6-v2"
SETTING = "REJOINDER_ENCODER"  # an environment variable: a folder with the two files below, or "off"
_NETWORK = "onnx/model_quantized.onnx"
_TOKENIZER = "tokenizer.json"
_WIDTH = 384
_MAX_TOKENS = 128
MAX_CHARACTERS = 600  # that are read of a text, which make about as many tokens
_CACHED_TEXTS = 16_384  # these take 35 MB at most
_HUB_TIMEOUT = 3  # seconds for the hub to answer


class SentenceEncoder:
    def __init__(self, folder: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # every text has another length
        try:
            self._tokenizer = Tokenizer.from_file(str(folder / _TOKENIZER))
            self._session = onnxruntime.InferenceSession(folder / _NETWORK, options, ["CPUExecutionProvider"])
        except Exception as error:  # neither library has a common class for its errors
            raise RejoinderError(
                f"{folder}: the sentence encoder's {_TOKENIZER} or {_NETWORK} is missing or damaged. "
                f"Download {NAME} again, or set {SETTING}=off."
            ) from error
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MAX_TOKENS)
        self._vector = lru_cache(_CACHED_TEXTS)(self._encode)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """A unit vector for each text. Only its beginning is read, and placeholders are left out."""
        # One at a time, since the texts of a batch would share a quantisation scale and affect each other.
        vectors = [self._vector(text[:MAX_CHARACTERS]) for text in texts]
        return np.array(vectors, np.float32).reshape(len(texts), _WIDTH)

    def _encode(self, text: str) -> np.ndarray:
        text = PLACEHOLDER.sub(" ", text).encode(errors="replace").decode()
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        token_states = self._session.run(None, inputs)[0][0]
        return unit(token_states.mean(axis=0))


def unit(vectors: np.ndarray) -> np.ndarray:
    """The vectors scaled to length 1."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


def sentence_encoder() -> SentenceEncoder | None:
    """The encoder, which is downloaded on first use (23 MB). None if it is switched off, or cannot be fetched."""
    return _load(os.environ.get(SETTING, ""))


@cache
def _load(setting: str) -> SentenceEncoder | None:
    if setting == "off":
        return None
    folder = Path(setting) if setting else _fetch()
    return SentenceEncoder(folder) if folder else None


def _fetch() -> Path | None:
    """The encoder's folder in the hub's cache."""
    import huggingface_hub as hub

    revision = REVISIONS[NAME]
    try:
        for file in (_NETWORK, _TOKENIZER):
            if not isinstance(hub.try_to_load_from_cache(NAME, file, revision=revision), str):
                # This fails at once without a connection, where a download would go on trying.
                hub.get_hf_file_metadata(hub.hf_hub_url(NAME, file, revision=revision), timeout=_HUB_TIMEOUT)
            path = hub.hf_hub_download(NAME, file, revision=revision)
    except Exception:  # the hub client and its HTTP library each raise their own
        return None
    return Path(path).parent
