"""The bundled classifier of messages and replies. `training/classifier.py` makes its files."""

import unicodedata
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

_HASH_PRIME = 1_000_003
_EMOJI = regex.compile(r"\p{Extended_Pictographic}")


def spell_emoji(text: str) -> str:
    """The vocabulary has few emoji, so the network reads their names. Styled and full-width letters become plain."""
    return _EMOJI.sub(lambda match: f" {unicodedata.name(match[0], '')} ", unicodedata.normalize("NFKC", text))


def ngram_features(ids: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """The hashed tokens and pairs of tokens, as the indices and values of a sparse vector of length 1."""
    tokens = np.array(ids, np.int64)
    pairs = (tokens[:-1] + 1) * _HASH_PRIME + tokens[1:]
    buckets = np.unique(np.concatenate([tokens, pairs]) % BUCKETS)
    return buckets, np.full(len(buckets), len(buckets) ** -0.5)


class Classifier:
    """A network, and a linear model of n-grams that is added to its logit for a crisis.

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
        first = self._tokenizer.encode(spell_emoji(text))
        # One window at a time, since the windows of a batch would share a quantisation scale and affect each other.
        rows = [self._probabilities(window.ids) for window in (first, *first.overflowing)]
        return dict(zip(LABELS, np.max(rows, axis=0).tolist(), strict=True))

    def _probabilities(self, ids: Sequence[int]) -> np.ndarray:
        row: np.ndarray = self._session.run(None, {"ids": np.array([ids])})[0][0]
        buckets, values = ngram_features(ids)
        row[LABELS.index("crisis")] *= np.exp(self._ngrams["weights"][buckets] @ values + self._ngrams["bias"][0])
        of_message = row[: len(MESSAGE_LABELS)]
        of_message /= of_message.sum()
        return row


@cache
def bundled() -> Classifier:
    return Classifier(FOLDER)
