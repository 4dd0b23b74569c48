"""Sentence BLEU with the smoothing of Chen and Cherry (2014), as each generation of NLTK computes it."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from rejoinder.text.words import detokenise, ngrams

# How the papers' scripts cut text into tokens.

TOKENIZER = "wordpunct-lower"
_SPACELESS = "\u3040-\u30ff\u3400-\u9fff"  # kana and Han count a character at a time

Tokens = list[str]


def paper_tokens(text: str) -> Tokens:
    """Runs of letters or of punctuation, in lower case, whatever the spacing was: `don't` is three tokens."""
    return re.findall(rf"[{_SPACELESS}]|[^\W{_SPACELESS}]+|[^\w\s]+", detokenise(text).lower())


# The method, and the NLTK release. 3.4 stands for those up to 3.4.5, and 3.7 for 3.6.6 and later.
SMOOTHINGS = tuple(f"{method}@{release}" for method in "74" for release in ("3.4", "3.5", "3.7"))
_K = 5


def sentence_bleu(reply: Tokens, reference: Tokens, weights: Sequence[float], smoothing: str) -> float:
    """Nothing caps it at 1. Where NLTK raises an error it is 0, as in the papers' scripts."""
    method, release = smoothing.split("@")
    precisions = [_precision(reply, reference, order) for order in range(1, len(weights) + 1)]
    if not precisions[0] or (len(reply) == 1 and release != "3.7"):
        return 0.0
    precisions = _fill_zeros(precisions, len(reply), release)
    if method == "7":
        precisions = _running_mean(precisions, _precision(reply, reference, 5))
    brevity = min(0.0, 1 - len(reference) / len(reply))
    return math.exp(brevity + sum(w * math.log(p) for w, p in zip(weights, precisions, strict=True) if p))


def _precision(reply: Tokens, reference: Tokens, order: int) -> float:
    ours, theirs = Counter(ngrams(reply, order)), Counter(ngrams(reference, order))
    return (ours & theirs).total() / max(ours.total(), 1)


def _fill_zeros(precisions: list[float], length: int, release: str) -> list[float]:
    """Method 4."""
    filled, zeros = [], 0
    for index, precision in enumerate(precisions):
        zeros, count = zeros + (not precision), max(length - index, 1)
        if precision or length == 1:
            filled.append(precision)
        elif release == "3.4":
            filled.append(1 / (index + _K / math.log(length)))
        elif release == "3.5":
            filled.append((index + _K / math.log(length)) / count)
        else:
            filled.append(math.log(length) / (_K * 2**zeros * count))
    return filled


def _running_mean(precisions: list[float], beyond: float) -> list[float]:
    """Method 5. NLTK ends it with the 5-gram precision, however many orders there are."""
    means = [precisions[0] + 1]
    for precision, following in zip(precisions, [*precisions[1:], beyond], strict=True):
        means.append((means[-1] + precision + following) / 3)
    return means[1:]
