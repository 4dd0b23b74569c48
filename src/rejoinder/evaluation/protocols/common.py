"""What the papers' protocols need besides the replies."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from rejoinder.errors import RejoinderError
from rejoinder.evaluation.bootstrap import Measure
from rejoinder.evaluation.protocols.bleu import SMOOTHINGS, Tokens
from rejoinder.evaluation.protocols.word_vectors import DEFAULT_VECTORS

UNKNOWN = "<unk>"


@dataclass(frozen=True)
class MetricOptions:
    """Where the papers do not say which they used."""

    smoothing: str = SMOOTHINGS[0]
    bleu_order: int = 3  # for Dai et al., who write 4 of a script that stops at 3
    vectors: str = DEFAULT_VECTORS  # empty leaves out the columns that need them

    def __post_init__(self) -> None:
        if self.smoothing not in SMOOTHINGS:
            raise RejoinderError(f"There is no smoothing {self.smoothing!r}. Choose from {', '.join(SMOOTHINGS)}.")
        if self.bleu_order not in (3, 4):
            raise RejoinderError("The BLEU order must be 3 or 4.")


class Item(NamedTuple):
    context: Tokens  # its last turn
    reference: Tokens
    replies: list[Tokens]


class Column(NamedTuple):
    measure: Measure
    signature: str


def count_words(texts: Iterable[Tokens]) -> Counter[str]:
    return Counter(word for text in texts for word in text)
