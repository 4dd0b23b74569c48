"""The bundled classifier of messages and replies. `training/classifier.py` makes its files."""

import unicodedata
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
import regex
from tokenizers import BertWordPieceTokenizer

FOLDER = Path(__file__).parent / "model"
NETWORK = "classifier.onnx"
VOCABULARY = "vocabulary.txt"

MESSAGE_LABELS = ("ordinary", "good", "bad", "crisis")
REPLY_LABELS = ("plain", "cheer")
LABELS = MESSAGE_LABELS + REPLY_LABELS
MAX_TOKENS = 128

_EMOJI = regex.compile(r"\p{Extended_Pictographic}")


def spell_emoji(text: str) -> str:
    """The vocabulary has no emoji, so the network reads their names. Styled and full-width letters become plain."""
    return _EMOJI.sub(lambda match: f" {unicodedata.name(match[0], '')} ", unicodedata.normalize("NFKC", text))


class Classifier:
    def __init__(self, folder: Path) -> None:
        self._tokenizer = BertWordPieceTokenizer(str(folder / VOCABULARY))
        self._tokenizer.enable_truncation(MAX_TOKENS, stride=MAX_TOKENS // 4)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # every text has another length
        self._session = onnxruntime.InferenceSession(folder / NETWORK, options, ["CPUExecutionProvider"])

    def __call__(self, text: str) -> dict[str, float]:
        """The probability of each label. A text of several windows gets each label's highest."""
        first = self._tokenizer.encode(spell_emoji(text))
        # One window at a time, since the windows of a batch would share a quantisation scale and affect each other.
        rows = [self._session.run(None, {"ids": np.array([window.ids])})[0] for window in (first, *first.overflowing)]
        return dict(zip(LABELS, np.concatenate(rows).max(axis=0).tolist(), strict=True))


@cache
def bundled() -> Classifier:
    return Classifier(FOLDER)
