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

MARKS = "Them:", "Me:"  # what the turns of the two sides begin with

_SAMPLE = 200  # conversations
_PHRASE_WORDS = 5
_STOCK_USES = 3  # the conversations that must use a phrase for it to be a stock phrase
_MAX_STOCK = 0.04  # of the replies' phrases. Support logs have 0.1 to 0.7, and chats mostly under 0.01
_MIN_EVERYDAY = 0.75  # of their words. English chats have 0.83 or more
_MAX_MEDIAN_WORDS = 20  # of a reply
_REPLIES_PER_SET = 8  # of the log, for each reply set that is rehearsed beside it
_MIN_SETS = 100
_PRIOR_OVERLAP = 0.1  # of two acts, before any replies are counted
_PRIOR_PAIRS = 4  # the pairs of replies that this prior counts as


def is_open_chat(corpus: Corpus) -> bool:
    """Open chat has short replies in everyday English, and either both sides are learned or few phrases recur."""
    sample = corpus.train[:: max(len(corpus.train) // _SAMPLE, 1)]
    replies = [words(text) for text in reply_texts(sample)]
    if median(map(len, replies)) > _MAX_MEDIAN_WORDS:
        return False
    if EVERYONE not in corpus.repliers and _stock_share(sample) >= _MAX_STOCK:
        return False
    # This comes last, so that a support log need not wait for the bundled data to be read.
    everyday = {word for reply_set in bundled_reply_sets() for turn in reply_set.turns for word in words(turn.text)}
    is_everyday = [word in everyday for reply in replies for word in reply]
    return sum(is_everyday) > _MIN_EVERYDAY * len(is_everyday)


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
    """Draw a sample whose size suits the log."""
    rehearsed = max(reply_count(log) // _REPLIES_PER_SET, _MIN_SETS)
    return random.Random(seed).sample(sets, min(rehearsed, len(sets)))


def _adapter_shape(backbone: BackboneSettings) -> dict[str, object]:
    return backbone.model_dump(include={"adapter_rank", "frozen_share"}) | {"base": stored_name(backbone.base)}


def act_overlap(sets: Sequence[ReplySet]) -> np.ndarray:
    """Give for each pair of acts how often two sendable replies to one conversation were judged to do the same."""
    pairs = np.zeros((len(ACTS), len(ACTS)))
    same = np.zeros_like(pairs)
    for reply_set in sets:
        sendable = [reply for reply in reply_set.replies if reply.is_judged_sendable]
        for first, second in combinations(sendable, 2):
            pairs[first.code, second.code] += 1
            if first.verdict == second.verdict:
                same[first.code, second.code] += 1
    return ((same + same.T + _PRIOR_PAIRS * _PRIOR_OVERLAP) / (pairs + pairs.T + _PRIOR_PAIRS)).astype(np.float32)
