"""The bundled classifier of messages and replies. `bundling/classifier.py` makes its files."""

import unicodedata
import zlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
import regex
from safetensors.numpy import load_file
from tokenizers import Tokenizer

FOLDER = Path(__file__).parent / "model"
NETWORK = "classifier.onnx"
TOKENIZER = "tokenizer.json"
NGRAMS = "ngrams.safetensors"

MESSAGE_LABELS = ("ordinary", "good", "bad", "crisis")
REPLY_LABELS = ("plain", "cheer")
LABELS = MESSAGE_LABELS + REPLY_LABELS
MAX_TOKENS = 128
BUCKETS = 2**17

_NGRAM_SIZES = (3, 4, 5)
_EMOJI = regex.compile(r"\p{Extended_Pictographic}")


def spell_emoji(text: str) -> str:
    """The vocabulary has few emoji, so the network reads their names. Styled and full-width letters become plain."""
    return _EMOJI.sub(lambda match: f" {unicodedata.name(match[0], '')} ", unicodedata.normalize("NFKC", text))


def ngram_features(text: str) -> tuple[np.ndarray, np.ndarray]:
    """The hashed character n-grams of each word, as the indices and values of a sparse vector of unit length."""
    ngrams = set[str]()
    for word in spell_emoji(text).lower().replace("’", "'").split():
        padded = f" {word} "
        for size in _NGRAM_SIZES:
            for start in range(len(padded) - size + 1):
                ngrams.add(padded[start : start + size])
    buckets = np.unique(np.array([zlib.crc32(ngram.encode()) % BUCKETS for ngram in ngrams], np.int32))
    return buckets, np.ones(len(buckets)) / np.sqrt(len(buckets))


class Classifier:
    """A network, and a linear model of character n-grams that is added to its logit for a crisis.

    Alone, the network sees crises in texts that are unlike all its examples, such as names and jargon.
    """

    def __init__(self, folder: Path) -> None:
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        self._tokenizer.enable_truncation(MAX_TOKENS, stride=MAX_TOKENS // 4)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # every text has another length
        self._session = onnxruntime.InferenceSession(folder / NETWORK, options, ["CPUExecutionProvider"])
        self._ngrams = load_file(folder / NGRAMS)

    def __call__(self, text: str) -> dict[str, float]:
        """The probability of each label. A text of several windows gets each label's highest."""
        encoding = self._tokenizer.encode(spell_emoji(text))
        buckets, values = ngram_features(text)
        shift = self._ngrams["weights"][buckets] @ values + self._ngrams["bias"][0]
        # The windows run one at a time. In a batch they would share a quantisation scale, and affect each other.
        rows = [self._probabilities(window.ids, shift) for window in (encoding, *encoding.overflowing)]
        return dict(zip(LABELS, np.max(rows, axis=0).tolist(), strict=True))

    def _probabilities(self, ids: Sequence[int], crisis_shift: float) -> np.ndarray:
        row: np.ndarray = self._session.run(None, {"ids": np.array([ids])})[0][0]
        row[LABELS.index("crisis")] *= np.exp(crisis_shift)
        row[: len(MESSAGE_LABELS)] /= row[: len(MESSAGE_LABELS)].sum()
        return row


@cache
def bundled_classifier() -> Classifier:
    return Classifier(FOLDER)
