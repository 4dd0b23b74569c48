"""What the protocols share: their options, their columns, and replies cut into the papers' tokens."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.errors import RejoinderError
from rejoinder.evaluation.bootstrap import Measure
from rejoinder.evaluation.metrics import Answers
from rejoinder.evaluation.protocols.bleu import SMOOTHINGS, Tokens, paper_tokens
from rejoinder.evaluation.protocols.word_vectors import DEFAULT_VECTORS, Vectors, load_vectors

UNKNOWN = "<unk>"


@dataclass(frozen=True)
class MetricOptions:
    """The choices that the papers leave open."""

    smoothing: str = SMOOTHINGS[0]
    bleu_order: int = 3  # for Dai et al., who write 4 of a script that stops at 3
    vectors: str = DEFAULT_VECTORS  # empty leaves out the columns that need them

    def __post_init__(self) -> None:
        if self.smoothing not in SMOOTHINGS:
            raise RejoinderError(f"There is no smoothing {self.smoothing!r}. Choose from {', '.join(SMOOTHINGS)}.")
        if self.bleu_order not in (3, 4):
            raise RejoinderError("The BLEU order must be 3 or 4.")


class Column(NamedTuple):
    measure: Measure
    signature: str  # how it was computed. Figures can be compared only under equal signatures


Columns = dict[str, Column]  # one system's figures, by name


class TokenisedCase(NamedTuple):
    context: Tokens  # its last turn
    reference: Tokens
    replies: list[Tokens]


def with_signature(measures: Mapping[str, Measure], signature: str) -> Columns:
    return {name: Column(measure, signature) for name, measure in measures.items()}


def tokenise_answers(systems: Mapping[str, Answers], cases: Sequence[Dialogue]) -> dict[str, list[TokenisedCase]]:
    """The cases with each system's replies. An answer without replies counts as one empty reply."""
    contexts = [paper_tokens(case.turns[-1].text) for case in cases]
    references = [paper_tokens(case.references[0]) for case in cases]
    return {
        name: [
            TokenisedCase(context, reference, [paper_tokens(reply) for reply in replies or [""]])
            for context, reference, replies in zip(contexts, references, answers, strict=True)
        ]
        for name, answers in systems.items()
    }


def vectors_for(systems: Mapping[str, Sequence[TokenisedCase]], options: MetricOptions) -> Vectors | None:
    """The vectors of all the words that these cases hold, unless the options name no source."""
    if not options.vectors:
        return None
    texts = (
        text for cases in systems.values() for case in cases for text in (case.context, case.reference, *case.replies)
    )
    return load_vectors(options.vectors, count_words(texts))


def count_words(texts: Iterable[Tokens]) -> Counter[str]:
    return Counter(word for text in texts for word in text)


def mask_unknown(text: Tokens, vocabulary: Collection[str] | None) -> Tokens:
    """Without a vocabulary every word is known."""
    return [word if vocabulary is None or word in vocabulary else UNKNOWN for word in text]


def vocabulary_size(vocabulary: Collection[str] | None) -> str:
    """The size as a signature gives it."""
    return "all" if vocabulary is None else str(len(vocabulary))
