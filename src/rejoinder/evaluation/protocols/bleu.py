"""The papers' tokens, and sentence BLEU with the smoothing of Chen and Cherry (2014) as each NLTK computes it."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from rejoinder.text.words import detokenise, ngrams

Tokens = list[str]

TOKENIZER = "wordpunct-lower"  # the name of `paper_tokens` in a signature
# Each is a method and an NLTK release. 3.4 stands for those up to 3.4.5, and 3.7 for 3.6.6 and later.
SMOOTHINGS = ("7@3.4", "7@3.5", "7@3.7", "4@3.4", "4@3.5", "4@3.7")

_SPACELESS = "\u3040-\u30ff\u3400-\u9fff"  # kana and Han count a character at a time
_TOKEN = re.compile(rf"[{_SPACELESS}]|[^\W{_SPACELESS}]+|[^\w\s]+")
_K = 5  # the constant of method 4


def paper_tokens(text: str) -> Tokens:
    """Runs of letters or of punctuation, in lower case, whatever the spacing was: `don't` is three tokens."""
    return _TOKEN.findall(detokenise(text).lower())


def sentence_bleu(reply: Tokens, reference: Tokens, weights: Sequence[float], smoothing: str) -> float:
    """The score is not capped at 1. Where NLTK raises an error it is 0, as in the papers' scripts."""
    method, release = smoothing.split("@")
    precisions = [_precision(reply, reference, order) for order in range(1, len(weights) + 1)]
    if not precisions[0] or (len(reply) == 1 and release != "3.7"):
        return 0.0
    precisions = _fill_zeros(precisions, len(reply), release)
    if method == "7":
        precisions = _running_mean(precisions, _precision(reply, reference, 5))
    log_brevity = min(0.0, 1 - len(reference) / len(reply))
    terms = [weight * math.log(precision) for weight, precision in zip(weights, precisions, strict=True) if precision]
    return math.exp(log_brevity + sum(terms))


def _precision(reply: Tokens, reference: Tokens, order: int) -> float:
    reply_grams = Counter(ngrams(reply, order))
    reference_grams = Counter(ngrams(reference, order))
    return (reply_grams & reference_grams).total() / max(reply_grams.total(), 1)


def _fill_zeros(precisions: list[float], length: int, release: str) -> list[float]:
    """Smoothing method 4."""
    filled = []
    zeros = 0
    for index, precision in enumerate(precisions):
        if precision or length == 1:
            filled.append(precision)
            continue
        zeros += 1
        gram_count = max(length - index, 1)
        if release == "3.4":
            filled.append(1 / (index + _K / math.log(length)))
        elif release == "3.5":
            filled.append((index + _K / math.log(length)) / gram_count)
        else:
            filled.append(math.log(length) / (_K * 2**zeros * gram_count))
    return filled


def _running_mean(precisions: list[float], five_gram_precision: float) -> list[float]:
    """Smoothing method 5. NLTK ends it with the 5-gram precision, however many orders there are."""
    means = [precisions[0] + 1]
    for precision, following in zip(precisions, [*precisions[1:], five_gram_precision], strict=True):
        means.append((means[-1] + precision + following) / 3)
    return means[1:]
