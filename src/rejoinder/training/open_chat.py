"""Learning acts from a team's own chats: telling open chat from support, and starting from the bundled model."""

import random
from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from statistics import median

import numpy as np
import torch

from rejoinder.dialogues.acts import ACTS
from rejoinder.dialogues.corpus import Corpus
from rejoinder.dialogues.dialogue import Dialogue, reply_count, reply_texts
from rejoinder.dialogues.reply_sets import ReplySet
from rejoinder.dialogues.speakers import EVERYONE
from rejoinder.model.base import System
from rejoinder.model.constants import ACT_OVERLAP
from rejoinder.recipes.settings import BackboneSettings
from rejoinder.store.bundled import BUNDLED, DOWNLOADS, Adapter, bundled_reply_sets
from rejoinder.store.config import read_config, stored_name
from rejoinder.text.words import ngrams, words

MARKS = "Them:", "Me:"

_SAMPLE = 200  # conversations
_PHRASE_WORDS, _STOCK_USES = 5, 3
_MAX_STOCK = 0.04  # of the replies' phrases. Support logs have 0.1 to 0.7, and chats mostly under 0.01
_MIN_EVERYDAY = 0.75  # of their words. English chats have 0.83 or more
_LONGEST_TYPICAL = 20  # words
_REPLIES_PER_SET = 8  # of the log, for each reply set that is rehearsed beside it
_MIN_SETS = 100
_FIRST_GUESS, _GUESS_WEIGHT = 0.1, 4  # of an overlap, and the pairs of replies that it counts as


def is_open_chat(corpus: Corpus) -> bool:
    """Its replies are short and in everyday English, and either both sides are learned or few phrases recur."""
    sample = corpus.train[:: max(len(corpus.train) // _SAMPLE, 1)]
    replies = [words(text) for text in reply_texts(sample)]
    if median(map(len, replies)) > _LONGEST_TYPICAL:
        return False
    if EVERYONE not in corpus.repliers and _stock_share(sample) >= _MAX_STOCK:
        return False
    # Last, so that a support log need not wait for the bundled data to be read.
    everyday = {word for found in bundled_reply_sets() for turn in found.turns for word in words(turn.text)}
    used = [word in everyday for reply in replies for word in reply]
    return sum(used) > _MIN_EVERYDAY * len(used)


def _stock_share(dialogues: Sequence[Dialogue]) -> float:
    uses = Counter[str]()
    for dialogue in dialogues:
        uses.update({phrase for text in reply_texts([dialogue]) for phrase in ngrams(words(text), _PHRASE_WORDS)})
    return sum(count for count in uses.values() if count >= _STOCK_USES) / max(uses.total(), 1)


@torch.no_grad()
def start_acts(system: System, backbone: BackboneSettings, log: Sequence[Dialogue], seed: int) -> list[ReplySet]:
    """Begin from the bundled model that has this backbone, and give the reply sets to learn beside the log.

    A log has neither acts nor verdicts, so a sample of the sets keeps both from drifting. Any other backbone has to
    learn them from all the sets.
    """
    sets = bundled_reply_sets()
    system.get_buffer(ACT_OVERLAP).copy_(torch.from_numpy(act_overlap(sets)))
    for name in DOWNLOADS:
        if _adapter_shape(read_config(BUNDLED / name).recipe.backbone) == _adapter_shape(backbone):
            stored = Adapter(BUNDLED / name).stored
            system.load_state_dict({key: torch.from_numpy(stored(key)) for key in stored.names}, strict=False)
            return sets_to_rehearse(sets, log, seed)
    return sets


def sets_to_rehearse(sets: Sequence[ReplySet], log: Sequence[Dialogue], seed: int) -> list[ReplySet]:
    rehearsed = max(reply_count(log) // _REPLIES_PER_SET, _MIN_SETS)
    return random.Random(seed).sample(sets, min(rehearsed, len(sets)))


def _adapter_shape(backbone: BackboneSettings) -> dict[str, object]:
    return backbone.model_dump(include={"adapter_rank", "frozen_share"}) | {"base": stored_name(backbone.base)}


def act_overlap(sets: Sequence[ReplySet]) -> np.ndarray:
    """For each pair of acts, how often two sendable replies to one conversation were judged to do the same thing."""
    pairs, same = np.zeros((2, len(ACTS), len(ACTS)))
    for found in sets:
        sendable = [reply for reply in found.replies if reply.is_judged_sendable]
        for first, second in combinations(sendable, 2):
            pairs[first.code, second.code] += 1
            same[first.code, second.code] += first.verdict == second.verdict
    return ((same + same.T + _GUESS_WEIGHT * _FIRST_GUESS) / (pairs + pairs.T + _GUESS_WEIGHT)).astype(np.float32)
