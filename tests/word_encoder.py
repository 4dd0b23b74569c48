"""A stand-in for the sentence encoder: the sum of a random vector for each word, with a few synonyms."""

import zlib

import numpy as np

from rejoinder.suggest.macros import stems
from rejoinder.suggest.sentence_encoder import unit

SYNONYMS = {"labrador": "dogs", "car": "parking"}


def encode(texts):
    vectors = np.zeros((len(texts), 256), np.float32)
    for vector, text in zip(vectors, texts, strict=True):
        for word, synonym in SYNONYMS.items():
            text = text.replace(word, synonym)
        for stem in sorted(stems(text)) or [text]:
            vector += np.random.default_rng(zlib.crc32(stem.encode())).normal(size=256)
    return unit(vectors)
