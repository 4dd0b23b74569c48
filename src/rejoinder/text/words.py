"""Words of a text in any script, and how far two texts share them."""

import regex

from rejoinder.text.caching import cached_by_text

# Scripts without spaces and emoji count one character at a time.
SINGLE_CHARACTER_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Extended_Pictographic}]"
_LETTER = rf"[[\p{{L}}\p{{N}}_]--{SINGLE_CHARACTER_WORD}]"
_WORD = regex.compile(rf"{SINGLE_CHARACTER_WORD}|{_LETTER}(?:{_LETTER}|[\p{{M}}'])*", regex.V1)
_LOOSE_APOSTROPHE = regex.compile(r" ?' ?(?=(?:s|t|d|m|ll|re|ve)\b)")
_RUN_ON = regex.compile(r"(?<=\p{Ll}[.!?])(?=\p{Lu})")
_LOOSE_PUNCTUATION = regex.compile(r" (?=[,.;:!?])")
NGRAM_WEIGHTS = (1 / 6, 1 / 3, 1 / 2)


def detokenise(text: str) -> str:
    """Undo the spacing of research corpora: `Well , I do n't.Let ’ s go` becomes `Well, I don't. Let's go`."""
    text = " ".join(text.replace("’", "'").split())
    text = _RUN_ON.sub(" ", _LOOSE_APOSTROPHE.sub("'", text.replace(" n't", "n't")))
    return _LOOSE_PUNCTUATION.sub("", text)


def words(text: str) -> list[str]:
    return _WORD.findall(detokenise(text.lower()))


def ngrams(tokens: list[str], size: int) -> list[str]:
    return [" ".join(tokens[start : start + size]) for start in range(len(tokens) - size + 1)]


@cached_by_text
def phrases(text: str) -> tuple[frozenset[str], ...]:
    """The text's distinct unigrams, bigrams and trigrams."""
    text_words = words(text)
    return tuple(frozenset(ngrams(text_words, size)) for size in (1, 2, 3))


def overlap(first: str, second: str) -> float:
    """Weighted ROUGE (Towle and Zhou 2023): F1 of distinct 1-, 2- and 3-grams, weighted 1/6, 1/3 and 1/2."""
    total = 0.0
    for weight, first_ngrams, second_ngrams in zip(NGRAM_WEIGHTS, phrases(first), phrases(second), strict=True):
        shared = len(first_ngrams & second_ngrams)
        if shared == 0:
            break  # No longer n-gram can be shared either.
        total += weight * 2 * shared / (len(first_ngrams) + len(second_ngrams))
    return total


def likeness(first: str, second: str) -> float:
    """The overlap, rescaled so that equal texts score 1 even when they are too short to have a trigram."""
    ceiling = 0.0
    for weight, first_ngrams, second_ngrams in zip(NGRAM_WEIGHTS, phrases(first), phrases(second), strict=True):
        if first_ngrams or second_ngrams:
            ceiling += weight
    return overlap(first, second) / ceiling if ceiling else 0.0
