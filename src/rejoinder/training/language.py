"""Whether the default base model, which is mainly English, suits a log."""

from collections.abc import Sequence

import regex

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.dialogues.tokenizer import TurnTokenizer

DEFAULT_FAMILY = "SmolLM2"
_MULTILINGUAL = "Qwen/Qwen2.5-0.5B-Instruct"
_FEWEST_LETTERS_PER_TOKEN = 2.9  # English has 3.5 to 3.9, and French, the nearest, 2.7
_SAMPLE = 500  # conversations


def letters_per_token(dialogues: Sequence[Dialogue], tokenizer: TurnTokenizer) -> float | None:
    """A tokenizer spells a language that it was not made for in small pieces."""
    sample = dialogues[:: max(len(dialogues) // _SAMPLE, 1)]
    words = regex.findall(r"[\p{L}\p{M}]+", " ".join(turn.text[:500] for d in sample for turn in d.turns).lower())
    return sum(map(len, words)) / len(tokenizer.encode(" ".join(words))) if words else None


def language_advice(dialogues: Sequence[Dialogue], base: str, tokenizer: TurnTokenizer) -> str | None:
    fit = letters_per_token(dialogues, tokenizer) if DEFAULT_FAMILY in base else None
    if fit is None or fit >= _FEWEST_LETTERS_PER_TOKEN:
        return None
    return (
        f"The base model is mainly English and suits this log's language badly: it needs a token for every {fit:.1f} "
        f"letters, against nearly 4 in English. Try --base {_MULTILINGUAL}, which is multilingual but about four times "
        "as slow, or --recipe tiny if many replies recur."
    )
